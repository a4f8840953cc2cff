#pragma once

#include <optional>
#include <vector>

#include "base/scan_result.h"
#include "scan/heap.h"

namespace heapspy {

struct ScanRequest {
  TrackedBlocks tracked = [](const auto& /*visit*/) {};
  std::size_t site_count = 0;
  std::vector<std::uint32_t> sites_to_explain;  // These get a path, if their blocks are held.
  bool wants_contents = false;
};

// Both throw ScanAbandoned.
ScanResult scan_heap(const Snapshot& snapshot, const ScanRequest& request,
                     const ScanProgress& progress);
// Only the walk. Empty unless all of glibc's heap could be walked.
std::optional<HeapCensus> count_heap(const Snapshot& snapshot, const ScanProgress& progress);

}  // namespace heapspy
