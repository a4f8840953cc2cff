#pragma once

#include <set>

#include "drops/flow_graph.h"

namespace heapspy {

// What a function may go on to do with a block.
struct BlockFlow {
  FlowGraph::Nodes passed;  // The calls that get it as an argument.
  FlowGraph::Nodes stored;  // Outside the stack.
  FlowGraph::Nodes returned;
  FlowGraph::Nodes assigned;  // The copies to a place that outlasts a call: a variable, or memory.
  std::map<FlowGraph::NodeId, std::set<WordPlace>>
      arguments;                                             // That have it, for those in `passed`.
  std::map<FlowGraph::NodeId, std::set<WordPlace>> holders;  // Before each node that is reached.

  // All that it is passed to, stored in or returned by.
  FlowGraph::Nodes all() const;
};

// Those of the holders that a call leaves as they are.
std::set<WordPlace> after_call(const FlowGraph& graph, FlowGraph::NodeId call,
                               std::set<WordPlace> holders);

// `holders` lead to the block before `from` is run. Paths end at a barrier.
// With `echoes`, a call that is given the block first may return it, as memcpy does.
BlockFlow follow_block(const FlowGraph& graph, FlowGraph::NodeId from,
                       const std::set<WordPlace>& holders, const FlowGraph::Nodes& barriers,
                       bool echoes = false);

bool may_return_block(const FlowGraph& graph, FlowGraph::NodeId from,
                      const std::set<WordPlace>& holders);

// Whether this way out of a branch overwrites a field that another way first hands on.
bool overwrites_unused_field(const FlowGraph& graph, FlowGraph::NodeId from, FlowGraph::NodeId to);

}  // namespace heapspy
