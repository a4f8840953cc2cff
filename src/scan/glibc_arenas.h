#pragma once

#include <vector>

#include "scan/snapshot.h"

namespace heapspy {

// A stretch of chunks: the brk heap, one of a thread arena's heaps, or one chunk with its own
// mapping.
struct GlibcSegment {
  AddressRange extent;  // With the allocator's own header.
  Address first_chunk;
  Address top;  // The free chunk at its end. An arena's older heaps have none.
  bool is_mapped_chunk = false;
  bool may_be_changing = false;
};

struct GlibcArenas {
  std::vector<GlibcSegment> segments;  // By address.
  std::vector<AddressRange> main_arenas;
  std::vector<Address> fast_bins;  // The first chunk of each.
  bool is_complete = true;         // No segment is known to be missing.
};

// Finds glibc's arenas by their shape, without symbols. Nothing is taken on trust: each layout
// that some release has is tried, and has to close its ring of arenas.
GlibcArenas find_glibc_arenas(const Snapshot& snapshot);

}  // namespace heapspy
