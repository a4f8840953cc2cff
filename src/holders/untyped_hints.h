#pragma once

#include <vector>

#include "base/holdings.h"
#include "holders/graph.h"
#include "scan/process_image.h"

namespace heapspy {

// What large blocks without a type show of themselves. Only so many blocks are read, so in a larger
// heap the figures are estimates.

// The blocks by the constant text that they, or a block that they start by pointing to, point to.
// An arena's header often has its name there. Largest first.
std::vector<TypeCount> find_labels(const ProcessImage& image, const BlockIndex& index,
                                   const HeapGraph& graph);

// Blocks of one kind in which pointers repeat at one distance, as they do in a pool's slots.
struct StrideCount {
  BlockKind kind = BlockKind::none;
  std::uint64_t stride = 0;
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
};

// Those of a kind come to no more than that kind has.
std::vector<StrideCount> find_strides(const ProcessImage& image, const BlockIndex& index,
                                      const HeapGraph& graph);

}  // namespace heapspy
