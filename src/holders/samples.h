#pragma once

#include "holders/graph.h"
#include "scan/scan.h"

namespace heapspy {

// A block that the watch sampled, and that the scan has come upon.
struct SampledCell {
  const TrackedBlock* block;
  Node cell;
};

std::vector<SampledCell> find_samples(const ProcessImage& image, const Heap& heap,
                                      const ScanRequest& request, const HeapGraph& graph);

}  // namespace heapspy
