#pragma once

#include <map>

#include "drops/block_flow.h"
#include "drops/free_paths.h"

namespace heapspy {

// What the functions that are given a block may do with it, going by their code.
class Callees {
 public:
  Callees(ProgramCode& code, const FreePaths& free_paths) : code_(code), free_paths_(free_paths) {}

  // `call` is one of those in the flow.
  bool may_free(const FlowGraph& graph, const BlockFlow& flow, FlowGraph::NodeId call);
  // Whether any path from there gives the block to a function that may free it.
  bool can_free(const FlowGraph& graph, FlowGraph::NodeId from, const std::set<WordPlace>& holders);
  // Where the block may be freed, stored, returned or kept.
  FlowGraph::Nodes disposals(const FlowGraph& graph, const BlockFlow& flow);
  // False only if it is sure to leave no pointer behind, and to give none back.
  bool may_keep(const FlowGraph& graph, const BlockFlow& flow, FlowGraph::NodeId call);
  // Whether the first of these calls' results is read, there or further out.
  bool is_result_used(std::span<const Address> calls);

 private:
  struct Use {
    bool may_free = false;
    bool may_keep = false;
  };

  Use use_by(const Effect& call, const std::set<WordPlace>& arguments, int depth);

  ProgramCode& code_;
  const FreePaths& free_paths_;
  std::map<std::pair<Address, std::set<WordPlace>>, Use> known_;
};

}  // namespace heapspy
