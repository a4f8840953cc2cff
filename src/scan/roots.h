#pragma once

#include <vector>

#include "base/scan_result.h"
#include "scan/heap.h"

namespace heapspy {

struct Root {
  RootKind kind = RootKind::other;
  Tid thread{};
  AddressRange range;  // In memory,
  Bytes words;         // or not.
  // While an allocation is under way, its thread may know the block only by its chunk.
  bool may_hold_chunks = false;
};

// Everything outside `not_roots` that may hold a pointer, sorted by kind. The parts of stacks
// that have been left are not among them.
std::vector<Root> find_roots(const ProcessImage& image, const RangeSet& not_roots,
                             std::span<const Address> list_heads);

}  // namespace heapspy
