#pragma once

// The ways out of branches that a function's code alone shows to be fatal for a block.

#include <optional>

#include "drops/callees.h"

namespace heapspy {

// Those after which the function can no longer come to one of `frees`, or dispose of the block that
// is in `holders` at `start`. Beyond `allocating_call` it is the next block's turn.
FlowGraph::Edges find_losing_edges(const FlowGraph& graph, FlowGraph::NodeId start,
                                   const std::set<WordPlace>& holders,
                                   const FlowGraph::Nodes& frees,
                                   std::optional<FlowGraph::NodeId> allocating_call,
                                   Callees& callees);

// Whether only the branch's other ways dispose of what is in that place.
bool is_disposed_of_otherwise(const FlowGraph& graph, FlowGraph::NodeId from, FlowGraph::NodeId to,
                              const WordPlace& place, Callees& callees);

// Whether only another way comes to one of `frees` before the branch is run again.
bool skips_free_in_round(const FlowGraph& graph, FlowGraph::NodeId from, FlowGraph::NodeId to,
                         const FlowGraph::Nodes& frees,
                         std::optional<FlowGraph::NodeId> allocating_call);

}  // namespace heapspy
