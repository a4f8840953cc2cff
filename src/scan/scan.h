#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/scan_result.h"
#include "scan/heap.h"
#include "scan/python_shutdown.h"

namespace heapspy {

struct ScanRequest {
  Stopwatch age;
  std::vector<TrackedBlock> tracked;
  // Those of them that have been freed since, or may have been. Sorted.
  std::function<std::vector<Address>()> freed_since = [] { return std::vector<Address>(); };
  // Told as soon as the heap has been walked.
  std::function<void(const HeapCensus&)> on_census = [](const HeapCensus& /*census*/) {};
  std::size_t site_count = 0;
  // By site: its first return addresses, from the allocator's caller. Only for tracked blocks.
  std::vector<std::vector<Address>> site_stacks;
  std::vector<std::uint32_t> sites_to_explain;  // These get a path, if their blocks are held.
  std::vector<Address> places_to_explain;
  std::vector<Address> asked_about;  // Blocks, sorted. Each is only said to be lost, or reached.
  RangeSet copied_pages;             // To be told what is on them.
  bool wants_contents = false;
  Seconds patience{10};  // For confirming the losses of a running process.
  PythonShutdown python_shutdown;
  bool has_inherited_blocks = false;  // All but the tracked ones, and its parent answers for them.
  bool has_own_pool = false;

  // What holds a pool's block says nothing of who is using one of its slots.
  bool is_slot(const TrackedBlock& block, std::uint64_t cell_size) const {
    constexpr std::uint64_t smallest_pool_block = 4096;
    return has_own_pool && cell_size >= std::max(smallest_pool_block, 2 * block.size);
  }
};

struct ScannedHeap {
  ScanResult result;
  Heap heap;  // With each block marked as reached or lost.
};

// Both throw ScanAbandoned.
ScannedHeap scan_heap(ProcessImage& image, const ScanRequest& request,
                      const ScanProgress& progress);
// Only the walk. Empty unless all of the heap could be walked.
std::optional<HeapCensus> count_heap(ProcessImage& image, const ScanProgress& progress);

}  // namespace heapspy
