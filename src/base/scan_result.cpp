#include "base/scan_result.h"

#include <fmt/format.h>

#include <array>

namespace heapspy {

std::string root_words(RootKind kind, int thread) {
  // In the order of RootKind.
  constexpr std::array words = {"global data",           "thread-local data of thread {}",
                                "stack of thread {}",    "registers of thread {}",
                                "an epoll registration", "other memory"};
  return fmt::format(fmt::runtime(words.at(raw(kind))), thread);
}

}  // namespace heapspy
