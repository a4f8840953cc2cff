#include "scan/memory_window.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base_arch/registers.h"

namespace heapspy {

bool MemoryWindow::fetch(Address address, std::size_t size) {
  const bool goes_forwards = address - start_ < filled_ + page_size;
  std::uint64_t ahead = goes_forwards ? std::min(2 * filled_ + 256, capacity) : 0;
  if (expected_)
    ahead = std::min<std::uint64_t>(std::max(expected_->end, address) - address, capacity);
  start_ = address;
  filled_ = 0;
  read_up_to(std::max<std::uint64_t>(
      size, std::min(ahead, image_.occupied.end_of_run(address) - address)));
  return filled_ >= size;
}

void MemoryWindow::read_up_to(std::size_t size) {
  const std::span rest =
      std::as_writable_bytes(std::span(buffer_).subspan(filled_, size - filled_));
  filled_ += expected_ ? image_.read_some(start_ + filled_, rest)
                       : source_.read_some(start_ + filled_, rest);
}

void MemoryWindow::fill_in(std::size_t size) {
  // A page may be given back and taken again between two looks at it.
  constexpr int most_failures = 8;
  for (int failures = 0; filled_ < size; read_up_to(size)) {
    const Address place = start_ + filled_;
    if (image_.has_vanished(place)) {
      const std::size_t end =
          std::min<std::uint64_t>(size, (place + 1).align_up(page_size) - start_);
      std::ranges::fill(std::span(buffer_).subspan(filled_, end - filled_), 0);
      filled_ = end;
      failures = 0;
    } else if (++failures == most_failures) {
      throw ScanAbandoned(fmt::format("the memory at {:#x} could not be read", place.value()));
    }
  }
}

}  // namespace heapspy
