#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "base/address.h"

namespace heapspy {

// What a block of this size takes up in glibc's heap. A block's usable size gives the same.
constexpr std::uint64_t chunk_size(std::uint64_t size) {
  return std::max<std::uint64_t>(32, Address(size + 8).align_up(16).value());
}

// One class for each chunk size up to 1 KiB, and then four for each doubling.
constexpr std::size_t size_class_of(std::uint64_t size) {
  const std::uint64_t chunk = chunk_size(size);
  if (chunk < 1024) return chunk / 16;
  const std::size_t doublings = std::bit_width(chunk / 2048);
  return 64 + 4 * doublings + (chunk >> (8 + doublings) & 3);
}

// The whole of an allocator's heap at one moment, in usable sizes.
struct HeapCensus {
  std::uint64_t in_use_bytes = 0;
  std::uint64_t in_use_blocks = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t resident_free_bytes = 0;
  std::array<std::uint64_t, size_class_of(1ULL << 63) + 4> in_use_by_class{};
};

}  // namespace heapspy
