#pragma once

#include "base/holdings.h"
#include "holders/samples.h"

namespace heapspy {

// Fills in the counts of blocks by type and, where they have none, by size. If much has none,
// it adds the hints of untyped_hints.h.
void take_type_census(const ProcessImage& image, const BlockIndex& index, const HeapGraph& graph,
                      std::span<const SampledCell> samples, Holdings& holdings);

// The same by vtable alone. It takes no memory for each block.
Holdings take_plain_census(const ProcessImage& image, const Heap& heap,
                           const ScanProgress& progress);

}  // namespace heapspy
