#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/heap_census.h"
#include "scan/heap_walker.h"

namespace heapspy {

// A live block that the watch sampled.
struct TrackedBlock {
  Address address;
  std::uint64_t size = 0;
  double weight = 1;
  std::uint32_t site = 0;
};

// The blocks of a process: all that a walker can find, and elsewhere the tracked ones.
struct Heap {
  std::unique_ptr<HeapWalker> walker;  // Null if no heap was recognised.
  std::string_view allocator;
  BlockIndex index;
  RangeSet walked;
  std::vector<AddressRange> records;  // The allocators' own.
  RangeSet not_roots;                 // Blocks, free memory and those records.
  // Sorted. The words in which tracked blocks end: the rest of each is left over from earlier use.
  std::vector<Address> ragged_ends;
  std::vector<Address> list_heads;  // Roots after all, in case their lists could not be followed.
  bool is_complete = false;         // Every part of the walker's heap was walked.

  bool is_map_stale() const { return walker && walker->layout().is_map_stale; }
  PointerRules rules() const { return walker ? walker->layout().rules : PointerRules{}; }
};

// Only its walker and its records.
Heap find_heap(const ProcessImage& image);
Heap walk_heap(Heap heap, std::span<const TrackedBlock> tracked, const ScanProgress& progress);
// Of what was walked.
HeapCensus take_census(const ProcessImage& image, const Heap& heap);

}  // namespace heapspy
