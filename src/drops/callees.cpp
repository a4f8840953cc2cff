#include "drops/callees.h"

#include <algorithm>

namespace heapspy {

bool Callees::may_free(const FlowGraph& graph, const BlockFlow& flow, FlowGraph::NodeId call) {
  // A block comes first, or after a context. Later registers may only have been left with it.
  const auto is_early = [&](std::size_t position) {
    return flow.arguments.at(call).contains({Registers::arguments.at(position)});
  };
  return ((is_early(0) || is_early(1)) && free_paths_.may_free(graph[call].effect)) ||
         use_by(graph[call].effect, flow.arguments.at(call), 0).may_free;
}

bool Callees::can_free(const FlowGraph& graph, FlowGraph::NodeId from,
                       const std::set<WordPlace>& holders) {
  const BlockFlow flow = follow_block(graph, from, holders, {});
  return std::ranges::any_of(flow.passed,
                             [&](FlowGraph::NodeId call) { return may_free(graph, flow, call); });
}

bool Callees::may_keep(const FlowGraph& graph, const BlockFlow& flow, FlowGraph::NodeId call) {
  return use_by(graph[call].effect, flow.arguments.at(call), 0).may_keep;
}

FlowGraph::Nodes Callees::disposals(const FlowGraph& graph, const BlockFlow& flow) {
  FlowGraph::Nodes nodes = flow.all();
  std::erase_if(nodes, [&](FlowGraph::NodeId id) {
    return flow.passed.contains(id) && !flow.returned.contains(id) && !may_free(graph, flow, id) &&
           !may_keep(graph, flow, id);
  });
  return nodes;
}

bool Callees::is_result_used(std::span<const Address> calls) {
  for (const Address call : calls) {
    const FlowGraph* const graph = code_.graph_at(call);
    const auto node = graph != nullptr ? graph->find(call) : std::nullopt;
    if (!node) return true;
    if ((*graph)[*node].is_tail_call) continue;
    if ((*graph)[*node].next.empty()) return false;
    const BlockFlow flow =
        follow_block(*graph, (*graph)[*node].next.front(), {{Registers::result}}, {});
    const auto reads_it = [&](const auto& each) {
      const Effect& effect = (*graph)[each.first].effect;
      return each.second.contains({Registers::result}) &&
             (effect.read | effect.addressing)[Registers::result];
    };
    if (std::ranges::any_of(flow.holders, reads_it)) return true;
    if (flow.returned.empty()) return false;
  }
  return false;
}

Callees::Use Callees::use_by(const Effect& call, const std::set<WordPlace>& arguments, int depth) {
  constexpr int deepest = 4;
  const Address callee = code_.destination_of(call);
  if (free_paths_.is_free(callee))
    return {.may_free = arguments.contains({Registers::arguments.front()})};
  // What else the C library keeps, it goes on pointing to, and so is not lost.
  if (callee && !code_.is_programs_own(callee)) return {.may_keep = code_.passes_on(callee)};
  const FlowGraph* const graph = depth < deepest ? code_.graph_at(callee) : nullptr;
  if (graph == nullptr || !graph->entry) return {.may_keep = true};
  // A function that is still being looked into adds nothing to itself.
  const auto [place, is_new] = known_.try_emplace({callee, arguments});
  if (!is_new) return place->second;
  const BlockFlow flow = follow_block(*graph, *graph->entry, arguments, {});
  Use use{.may_keep = !flow.stored.empty() || !flow.returned.empty()};
  for (const auto& [id, its_arguments] : flow.arguments) {
    const Use inner = use_by((*graph)[id].effect, its_arguments, depth + 1);
    use = {use.may_free || inner.may_free, use.may_keep || inner.may_keep};
  }
  return place->second = use;
}

}  // namespace heapspy
