#include "unwind/stack_memory.h"

#include "base_arch/registers.h"

namespace heapspy {

bool StackMemory::fetch(Address address) {
  const auto fetch_from = [&](Address start) {
    start_ = start;
    window_ = {buffer_.data(), rest_->read_some(start, std::as_writable_bytes(std::span(buffer_)))};
    return holds(address);
  };
  // A frame's saved registers lie just below its return address, which is read first.
  constexpr std::uint64_t look_behind = 128;
  return rest_ != nullptr && (fetch_from(std::max(address - std::min(look_behind, address.value()),
                                                  address.align_down(page_size))) ||
                              fetch_from(address));
}

}  // namespace heapspy
