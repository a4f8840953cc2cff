#pragma once

// glibc gives a large block a mapping of its own, and keeps no list of those. Each mapping starts
// with a header that says what it is, which other data could do by chance. So the chunks that are
// found have to agree with the count and the total that glibc has on record.

#include <span>
#include <vector>

#include "scan/heaps/glibc/arenas.h"

namespace heapspy {

struct MappedChunks {
  enum class Agreement : std::uint8_t {
    none,
    partial,  // A running process has mapped more since its map was read.
    full,
  };

  std::vector<GlibcSegment> segments;
  Agreement agreement = Agreement::none;
};

// Searches `memory`. `main_starts` has the start of each piece of the main heap, in order.
MappedChunks find_mapped_chunks(const ProcessImage& image, const RangeSet& memory,
                                AddressRange main_arena, std::span<const Address> main_starts);

}  // namespace heapspy
