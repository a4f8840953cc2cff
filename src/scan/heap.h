#pragma once

#include <functional>
#include <vector>

#include "base/heap_census.h"
#include "scan/block_index.h"
#include "scan/snapshot.h"

namespace heapspy {

// A live block that the watch sampled.
struct TrackedBlock {
  Address address;
  std::uint64_t size = 0;
  double weight = 1;
  std::uint32_t site = 0;
};
// Visits each, in any order. There may be too many to copy.
using TrackedBlocks = std::function<void(const std::function<void(const TrackedBlock&)>&)>;

// The blocks of a process: all that glibc's heap holds, and elsewhere the tracked ones.
struct Heap {
  BlockIndex index;
  RangeSet walked;
  RangeSet not_roots;              // Blocks, free memory and the allocator's own records.
  std::vector<Address> fast_bins;  // Roots after all, in case their lists could not be followed.
  bool is_glibc = false;
  bool is_complete = false;  // Every part of glibc's heap was walked.
  HeapCensus census;         // Of what was walked.
};

Heap walk_heap(const Snapshot& snapshot, const TrackedBlocks& tracked,
               const ScanProgress& progress);

}  // namespace heapspy
