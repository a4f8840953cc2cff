#include "scan/memory_window.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base_arch/registers.h"

namespace heapspy {

void MemoryWindow::fetch(Address address, std::size_t size) {
  const bool goes_forwards = address - start_ < filled_ + page_size;
  const std::size_t wanted =
      std::clamp<std::size_t>(goes_forwards ? 2 * filled_ + 256 : 0, size, capacity);
  start_ = address;
  filled_ = memory_.read_some(address, std::as_writable_bytes(std::span(buffer_).first(wanted)));
  if (filled_ < size) {
    throw ScanAbandoned(
        fmt::format("the memory at {:#x} could not be read", address.value() + filled_));
  }
}

}  // namespace heapspy
