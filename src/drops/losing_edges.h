#pragma once

#include <optional>

#include "drops/callees.h"

namespace heapspy {

// The ways out of branches that a function's code alone shows to be fatal for a block: after one,
// the function can no longer free it, store it, return it or pass it to a callee that might.
class LosingEdges {
 public:
  using NodeId = FlowGraph::NodeId;

  struct Subject {
    const FlowGraph* graph = nullptr;
    NodeId start = 0;
    std::set<WordPlace> holders;  // Of the block, at the start.
    FlowGraph::Nodes frees;       // Calls that count as its free, whatever they are given.
    FlowGraph::Nodes next_turn;   // Beyond these, it is the next block's.
  };

  LosingEdges(Subject subject, Callees& callees);

  // Those that one pass over the function finds. They leave the code that could dispose of it.
  const FlowGraph::Edges& obvious() const { return obvious_; }
  // The others go round a loop without it, or overwrite its variable.
  bool contains(NodeId from, NodeId to) const;
  // Whether only the branch's other ways dispose of what is in that place.
  bool loses_place(NodeId from, NodeId to, const WordPlace& place) const;

 private:
  bool loses(NodeId from, NodeId to, const std::set<WordPlace>& holders,
             const FlowGraph::Nodes& barriers) const;
  bool is_null_on(NodeId from, NodeId to) const;

  Subject subject_;
  Callees* callees_;
  bool echoes_;
  BlockFlow flow_;  // Until it has been stored.
  FlowGraph::Edges obvious_;
};

}  // namespace heapspy
