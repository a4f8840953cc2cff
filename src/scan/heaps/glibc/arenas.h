#pragma once

#include <vector>

#include "scan/process_image.h"

namespace heapspy {

// From a chunk to the block in it.
inline constexpr std::uint64_t chunk_header = 2 * word_size;
inline constexpr std::uint64_t chunk_flags = 7;
inline constexpr std::uint64_t previous_in_use = 1;
inline constexpr std::uint64_t chunk_is_mapped = 2;

// A stretch of chunks: the brk heap or a piece of it, one of a thread arena's heaps, or one chunk
// with its own mapping.
struct GlibcSegment {
  AddressRange extent;  // With the allocator's own header.
  Address first_chunk;
  Address size_field;  // Holds its present size. Null if it has none of its own.
  bool may_be_changing = false;
  bool is_mapped_chunk = false;
};

struct GlibcArenas {
  std::vector<GlibcSegment> segments;  // By address.
  std::vector<AddressRange> arenas;    // Their malloc_state.
  std::vector<Address> fast_bins;      // The word that points to the first chunk of each.
  bool is_complete = true;             // No segment is known to be missing.
  bool is_map_stale = false;           // But some are newer than the memory map.
};

// Finds glibc's arenas by their shape, without symbols. Nothing is taken on trust: each layout
// that some release has is tried, and has to close its ring of arenas.
GlibcArenas find_glibc_arenas(const ProcessImage& image, const RangeSet& taken);

}  // namespace heapspy
