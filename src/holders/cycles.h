#pragma once

#include <string>
#include <vector>

#include "base/holdings.h"
#include "holders/graph.h"

namespace heapspy {

// The fields of a cycle of owning pointers that this node leads to, in order from the one that
// sorts first. Empty if there is none near it.
std::vector<std::string> find_cycle(const HeapGraph& graph, Node start);

// Each kind of cycle among the lost blocks.
std::vector<LostCycle> find_lost_cycles(const HeapGraph& graph, const BlockIndex& index);

}  // namespace heapspy
