#include "drops/losing_edges.h"

#include <algorithm>

namespace heapspy {
namespace {

using Nodes = FlowGraph::Nodes;

Nodes with(Nodes nodes, std::optional<FlowGraph::NodeId> other) {
  if (other) nodes.insert(*other);
  return nodes;
}

}  // namespace

FlowGraph::Edges find_losing_edges(const FlowGraph& graph, FlowGraph::NodeId start,
                                   const std::set<WordPlace>& holders, const Nodes& frees,
                                   std::optional<FlowGraph::NodeId> allocating_call,
                                   Callees& callees) {
  const bool echoes = !follow_block(graph, start, holders, {}).returned.empty();
  const Nodes disposals = callees.disposals(
      graph, follow_block(graph, start, holders, with({}, allocating_call), echoes));
  // Once it has been stored, the function need not free it.
  Nodes ends = with({}, allocating_call);
  std::ranges::copy_if(disposals, std::inserter(ends, ends.end()),
                       [&](FlowGraph::NodeId id) { return !graph[id].is_call(); });
  const BlockFlow flow = follow_block(graph, start, holders, ends, echoes);
  Nodes within;
  for (const auto& [id, held] : flow.holders) {
    if (!held.empty() && !ends.contains(id)) within.insert(id);
  }
  FlowGraph::Edges edges = graph.edges_away_from(disposals, within);
  std::erase_if(edges, [&](const auto& edge) {
    const auto zero = graph.zero_on_way(edge.first, edge.second);
    return zero && flow.holders.at(edge.first).contains(*zero);
  });
  edges.merge(graph.edges_away_from(frees, graph.reach(start, with(frees, allocating_call))));
  return edges;
}

bool is_disposed_of_otherwise(const FlowGraph& graph, FlowGraph::NodeId from, FlowGraph::NodeId to,
                              const WordPlace& place, Callees& callees) {
  const auto disposes = [&](FlowGraph::NodeId side) {
    return !callees.disposals(graph, follow_block(graph, side, {place}, {from})).empty();
  };
  return !disposes(to) && std::ranges::any_of(graph[from].next, disposes);
}

bool skips_free_in_round(const FlowGraph& graph, FlowGraph::NodeId from, FlowGraph::NodeId to,
                         const Nodes& frees, std::optional<FlowGraph::NodeId> allocating_call) {
  const auto comes_to_free = [&](FlowGraph::NodeId side) {
    return std::ranges::any_of(graph.reach(side, with({from}, allocating_call)),
                               [&](FlowGraph::NodeId id) { return frees.contains(id); });
  };
  return !frees.empty() && !comes_to_free(to) &&
         std::ranges::any_of(graph[from].next, comes_to_free);
}

}  // namespace heapspy
