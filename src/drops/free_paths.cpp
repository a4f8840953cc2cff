#include "drops/free_paths.h"

#include <algorithm>

namespace heapspy {

void FreePaths::add(const std::vector<Address>& stack) {
  constexpr std::size_t most_paths = 64;
  if (stack.empty() || stacks_.size() >= most_paths || !stacks_.insert(stack).second) return;
  for (const TailCalls::Frame& frame : paths_.emplace_back(tail_calls_.complete(stack))) {
    const FlowGraph* const graph = code_.graph_at(frame.address);
    for (const Address call : frame.calls) {
      const auto node = graph != nullptr ? graph->find(call) : std::nullopt;
      if (!node) continue;
      calls_.insert((*graph)[*node].address);
      if (const Address callee = code_.destination_of((*graph)[*node].effect);
          callee && !is_free(callee))
        functions_.insert(callee);
    }
  }
}

FlowGraph::Nodes FreePaths::calls_in(const FlowGraph& graph) const {
  FlowGraph::Nodes found;
  for (FlowGraph::NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (graph[id].is_call() && calls_.contains(graph[id].address)) found.insert(id);
  }
  return found;
}

FlowGraph::Nodes FreePaths::calls_like_those_in(const FlowGraph& graph) const {
  FlowGraph::Nodes found = calls_in(graph);
  std::set<Address> callees;
  for (const FlowGraph::NodeId id : found) callees.insert(graph[id].effect.target);
  callees.erase(Address());
  for (FlowGraph::NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (graph[id].is_call() && callees.contains(graph[id].effect.target)) found.insert(id);
  }
  return found;
}

bool FreePaths::may_free(const Effect& call) const {
  return functions_.contains(code_.destination_of(call));
}

bool FreePaths::are_all_inside(std::span<const Address> calls) const {
  return !stacks_.empty() && std::ranges::all_of(stacks_, [&](const std::vector<Address>& stack) {
    return !std::ranges::search(stack, calls).empty();
  });
}

bool FreePaths::is_put_by(std::span<const Address> stack) const {
  // A wrapper of free is on every path, but with the very same call.
  const auto is_on_path = [&](Address frame, const Path& path) {
    return std::ranges::any_of(path, [&](const TailCalls::Frame& each) {
      return each.address != frame && code_.graph_at(each.address) == code_.graph_at(frame);
    });
  };
  return !count_offsets().empty() && std::ranges::any_of(stack, [&](Address frame) {
    return code_.is_programs_own(frame) &&
           std::ranges::any_of(paths_, [&](const Path& path) { return is_on_path(frame, path); });
  });
}

// A put is near the free, and the branch that it ends in has the free on one side only.
std::set<std::int64_t> FreePaths::count_offsets() const {
  constexpr std::size_t most_frames = 6;
  std::set<std::pair<const FlowGraph*, FlowGraph::NodeId>> calls;
  for (const Path& path : paths_) {
    for (const TailCalls::Frame& frame :
         std::span(path).first(std::min(path.size(), most_frames))) {
      const FlowGraph* const graph = code_.graph_at(frame.address);
      for (const Address call : frame.calls) {
        if (const auto node = graph != nullptr ? graph->find(call) : std::nullopt)
          calls.emplace(graph, *node);
      }
    }
  }
  std::set<std::int64_t> offsets;
  for (const auto& [graph, call] : calls) {
    constexpr std::size_t most_nodes = 96;
    std::vector before{call};
    for (std::size_t done = 0; done < before.size() && done < most_nodes; ++done) {
      const FlowGraph::NodeId id = before[done];
      for (const FlowGraph::NodeId earlier : (*graph)[id].previous) {
        if (std::ranges::count(before, earlier) == 0) before.push_back(earlier);
      }
      const auto offset = (*graph)[id].next.size() == 2 ? graph->tested_count(id) : std::nullopt;
      const auto misses_call = [&, graph = graph, call = call](FlowGraph::NodeId side) {
        return !graph->reach(side, {id}).contains(call);
      };
      if (offset && std::ranges::any_of((*graph)[id].next, misses_call)) offsets.insert(*offset);
    }
  }
  return offsets;
}

}  // namespace heapspy
