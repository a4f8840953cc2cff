#pragma once

#include <vector>

#include "base/scan_result.h"
#include "scan/heap.h"

namespace heapspy {

// What the words of a root are like, beyond those of any memory.
enum class Words : std::uint8_t {
  plain,
  // Frames reuse each other's slots, so these have been written over in part.
  of_stack,
  // While an allocation is under way, its thread may know the block only by its chunk.
  of_allocator
};

struct Root {
  RootKind kind = RootKind::other;
  Tid thread{};
  AddressRange range;  // In memory,
  Bytes words;         // or not.
  Words nature = Words::plain;
};

// Everything outside `not_roots` that may hold a pointer, sorted by kind. The parts of stacks
// that have been left are not among them.
std::vector<Root> find_roots(const ProcessImage& image, const RangeSet& not_roots,
                             std::span<const Address> list_heads);

}  // namespace heapspy
