#include "unwind/stack_memory.h"

#include <utility>

#include "base_arch/registers.h"

namespace heapspy {

bool StackMemory::fetch(Address address) {
  if (live_ == nullptr) {
    std::swap(start_, other_.start);
    std::swap(window_, other_.bytes);
    return holds(address);
  }
  // A frame's saved registers lie just below its return address, which is read first.
  constexpr std::uint64_t look_behind = 128;
  start_ =
      std::max(address - std::min(look_behind, address.value()), address.align_down(page_size));
  window_ = {buffer_.data(), live_->read_some(start_, std::as_writable_bytes(std::span(buffer_)))};
  return holds(address);
}

}  // namespace heapspy
