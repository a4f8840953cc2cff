#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/address.h"

namespace heapspy {

// Size classes let the growth of a heap be matched with that of its sites. Recordings hold counts
// by class, so the boundaries cannot change. They lie at 24, 40, 56 and so on, which keeps a
// request and its usable size in one class wherever blocks are aligned to 16 behind a header word.

// The size rounded up to the next boundary.
constexpr std::uint64_t nominal_size(std::uint64_t size) {
  return std::max<std::uint64_t>(32, Address(size + 8).align_up(16).value()) - 8;
}

// One class for each 16 bytes up to 1 KiB, and then four for each doubling.
constexpr std::size_t size_class_of(std::uint64_t size) {
  const std::uint64_t span = nominal_size(size) + 8;
  if (span < 1024) return span / 16;
  const std::size_t doublings = std::bit_width(span / 2048);
  return 64 + 4 * doublings + (span >> (8 + doublings) & 3);
}

// The whole of an allocator's heap at one moment, in usable sizes.
struct HeapCensus {
  std::uint64_t in_use_bytes = 0;
  std::uint64_t in_use_blocks = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t resident_free_bytes = 0;
  std::array<std::uint64_t, size_class_of(1ULL << 63) + 4> in_use_by_class{};
  // Those that are in use, ascending, if the allocator rounds each request up to one of a few
  // sizes.
  std::vector<std::uint64_t> block_sizes;

  // About what a request takes in this heap.
  std::uint64_t usable_size(std::uint64_t request) const {
    const auto size = std::ranges::lower_bound(block_sizes, request);
    // No allocator rounds up by more than a quarter, or to more than a multiple of 16.
    const bool is_known = size != block_sizes.end() && *size - request <= request / 4 + 16;
    return is_known ? *size : nominal_size(request);
  }
};

}  // namespace heapspy
