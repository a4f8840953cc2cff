#pragma once

#include <set>
#include <span>
#include <vector>

#include "drops/tail_calls.h"

namespace heapspy {

// The ways by which a lead's healthy blocks are freed.
class FreePaths {
 public:
  using Path = std::vector<TailCalls::Frame>;

  FreePaths(ProgramCode& code, TailCalls& tail_calls) : code_(code), tail_calls_(tail_calls) {}

  void add(const std::vector<Address>& stack);
  const std::vector<Path>& all() const { return paths_; }

  // The calls in this function that have led to a free.
  FlowGraph::Nodes calls_in(const FlowGraph& graph) const;
  // Those, and its other calls of the same functions, as on error paths.
  FlowGraph::Nodes calls_like_those_in(const FlowGraph& graph) const;
  bool is_free(Address function) const { return tail_calls_.frees().contains(function); }
  // Whether the function that this call enters has led to one.
  bool may_free(const Effect& call) const;
  // Whether the blocks are all freed while these calls, innermost first, are under way.
  bool are_all_inside(std::span<const Address> calls) const;
  // Whether the blocks have counts, and the function that frees an owner on this stack is one that
  // has freed them. It has then done its put, and it is another that is missing.
  bool is_put_by(std::span<const Address> stack) const;
  // The offsets of the numbers that are counted down on the way to a free.
  std::set<std::int64_t> count_offsets() const;

 private:
  ProgramCode& code_;
  TailCalls& tail_calls_;
  std::set<std::vector<Address>> stacks_;
  std::vector<Path> paths_;
  std::set<Address> calls_;
  std::set<Address> functions_;
};

}  // namespace heapspy
