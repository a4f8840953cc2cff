#include "drops/losing_edges.h"

#include <algorithm>

namespace heapspy {

using Nodes = FlowGraph::Nodes;

LosingEdges::LosingEdges(Subject subject, Callees& callees)
    : subject_(std::move(subject)),
      callees_(&callees),
      echoes_(may_return_block(*subject_.graph, subject_.start, subject_.holders)) {
  const auto& [graph, start, holders, frees, next_turn] = subject_;
  const BlockFlow whole = follow_block(*graph, start, holders, next_turn, echoes_);
  Nodes ends = next_turn;
  ends.insert(whole.stored.begin(), whole.stored.end());
  flow_ = follow_block(*graph, start, holders, ends, echoes_);
  std::erase_if(flow_.holders,
                [&](const auto& each) { return each.second.empty() || ends.contains(each.first); });
  Nodes within;
  for (const auto& [id, held] : flow_.holders) within.insert(id);
  obvious_ = graph->edges_away_from(callees.disposals(*graph, whole), within);
  std::erase_if(obvious_, [&](const auto& edge) { return is_null_on(edge.first, edge.second); });
  ends = next_turn;
  ends.insert(frees.begin(), frees.end());
  obvious_.merge(graph->edges_away_from(frees, graph->reach(start, ends)));
}

bool LosingEdges::is_null_on(NodeId from, NodeId to) const {
  const auto zero = subject_.graph->zero_on_way(from, to);
  const auto held = flow_.holders.find(from);
  return zero && held != flow_.holders.end() && held->second.contains(*zero);
}

bool LosingEdges::loses(NodeId from, NodeId to, const std::set<WordPlace>& holders,
                        const Nodes& barriers) const {
  const FlowGraph& graph = *subject_.graph;
  const auto disposes = [&](NodeId side) {
    return !callees_->disposals(graph, follow_block(graph, side, holders, barriers, echoes_))
                .empty();
  };
  return !disposes(to) && std::ranges::any_of(graph[from].next, disposes);
}

bool LosingEdges::contains(NodeId from, NodeId to) const {
  const FlowGraph& graph = *subject_.graph;
  const auto held = flow_.holders.find(from);
  if (obvious_.contains({from, to}) || (held != flow_.holders.end() && !is_null_on(from, to) &&
                                        loses(from, to, held->second, subject_.next_turn)))
    return true;
  Nodes next_round = subject_.next_turn;
  next_round.insert(from);
  const auto comes_to_free = [&](NodeId side) {
    return std::ranges::any_of(graph.reach(side, next_round),
                               [&](NodeId id) { return subject_.frees.contains(id); });
  };
  return !subject_.frees.empty() && !comes_to_free(to) &&
         std::ranges::any_of(graph[from].next, comes_to_free);
}

bool LosingEdges::loses_place(NodeId from, NodeId to, const WordPlace& place) const {
  return loses(from, to, {place}, {from});
}

}  // namespace heapspy
