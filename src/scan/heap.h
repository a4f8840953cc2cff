#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/heap_census.h"
#include "base/scan_result.h"
#include "scan/heap_walker.h"
#include "scan/python_objects.h"

namespace heapspy {

// A live block that the watch sampled.
struct TrackedBlock {
  Address address;
  std::uint64_t size = 0;
  double weight = 1;
  std::uint32_t site = 0;
};

// A pointer that a PointerFinder does not see. See follow_hidden_pointers.
struct HiddenPointer {
  Address where;
  BlockIndex::Cell cell;
  // These two are for one that is in no block.
  RootKind root = RootKind::other;
  Tid thread{};
};

// The blocks of a process: all that the walkers can find, and elsewhere the tracked ones.
struct Heap {
  struct Part {
    HeapKind kind;
    std::unique_ptr<HeapWalker> walker;
  };

  std::vector<Part> parts;  // One for each allocator that was found. The most resident first.
  BlockIndex index;
  RangeSet walked;
  std::vector<AddressRange> records;  // The allocators' own.
  RangeSet not_roots;                 // Blocks, free memory and those records.
  // Sorted. The words in which tracked blocks end: the rest of each is left over from earlier use.
  std::vector<Address> ragged_ends;
  std::vector<Address> list_heads;  // Roots after all, in case their lists could not be followed.
  bool is_complete = false;         // All was walked, of the parts that were not refused.
  std::unique_ptr<PythonObjects> python;  // Only in a scan's own heap, and if they can be read.
  std::vector<HiddenPointer> hidden_pointers;
  ProcessImage::ForkSharing sharing;  // Only in a scan's own heap.

  std::vector<HeapKind> kinds() const;
  bool is_map_stale() const;
  // The one whose blocks have headers, if any.
  const HeapWalker* walker_with_headers() const;
  PointerRules rules() const;
};

// Only its parts and its records.
Heap find_heap(const ProcessImage& image, std::span<const HeapKind> kinds = heap_kinds());
Heap walk_heap(Heap heap, std::span<const TrackedBlock> tracked, const ScanProgress& progress);
// Of what was walked.
HeapCensus take_census(const ProcessImage& image, const Heap& heap);

}  // namespace heapspy
