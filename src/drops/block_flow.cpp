#include "drops/block_flow.h"

#include <algorithm>

namespace heapspy {
namespace {

using Holders = std::set<WordPlace>;

Holders after_instruction(const Effect& effect, Holders holders) {
  const bool is_copied =
      (effect.source && holders.contains(*effect.source)) ||
      (effect.adjusted && holders.contains({*effect.adjusted})) ||
      (effect.keeps && effect.destination && holders.contains(*effect.destination));
  std::erase_if(holders, [&](const WordPlace& place) {
    return effect.written[place.base] || place == effect.destination;
  });
  if (is_copied && effect.destination) holders.insert(*effect.destination);
  return holders;
}

// A copy with no destination goes to a global, an array or a vector register.
bool stores_outside_stack(const FlowGraph& graph, const Effect& effect, const Holders& holders) {
  if (!effect.source || !holders.contains(*effect.source)) return false;
  const std::optional<WordPlace>& to = effect.destination;
  return !to || (to->offset && !graph.is_on_stack(*to) && to->base != effect.source->base);
}

void note_uses(BlockFlow& flow, const FlowGraph& graph, FlowGraph::NodeId id,
               const std::bitset<Registers::count>& is_meant) {
  const FlowGraph::Node& node = graph[id];
  const Holders& held = flow.holders.at(id);
  const auto holds = [&](unsigned number) { return held.contains({number}); };
  for (const unsigned number : Registers::arguments) {
    if (!node.is_call() || !holds(number) || !is_meant[number] ||
        (node.leaf && !node.leaf->read[number]))
      continue;
    flow.passed.insert(id);
    flow.arguments[id].insert({number});
  }
  const std::optional<WordPlace>& to = node.effect.destination;
  if (node.effect.source && held.contains(*node.effect.source) &&
      (!to || to->offset || std::ranges::count(Registers::callee_saved, to->base) > 0))
    flow.assigned.insert(id);
  if (node.effect.flow == Effect::Flow::leave && holds(Registers::result)) flow.returned.insert(id);
  if (stores_outside_stack(graph, node.effect, held)) flow.stored.insert(id);
}

}  // namespace

Holders after_call(const FlowGraph& graph, FlowGraph::NodeId call, Holders holders) {
  const auto& leaf = graph[call].leaf;
  std::erase_if(holders, [&](const WordPlace& place) {
    return !graph.is_on_stack(place) &&
           std::ranges::count(Registers::callee_saved, place.base) == 0 &&
           (!leaf || leaf->written[place.base]);
  });
  return holders;
}

FlowGraph::Nodes BlockFlow::all() const {
  FlowGraph::Nodes nodes = passed;
  nodes.insert(stored.begin(), stored.end());
  nodes.insert(returned.begin(), returned.end());
  return nodes;
}

BlockFlow follow_block(const FlowGraph& graph, FlowGraph::NodeId from, const Holders& holders,
                       const FlowGraph::Nodes& barriers, bool echoes) {
  BlockFlow flow;
  // In the middle of a function, the later argument registers mostly have what earlier code has
  // left there. They count only once the block has been put into them.
  std::bitset<Registers::count> is_meant = from == graph.entry ? ~0ULL : 0;
  is_meant.set(Registers::arguments[0]).set(Registers::arguments[1]);
  std::map<FlowGraph::NodeId, Holders>& before = flow.holders = {{from, holders}};
  for (std::vector waiting{from}; !waiting.empty();) {
    const FlowGraph::NodeId id = waiting.back();
    waiting.pop_back();
    if (barriers.contains(id)) continue;
    const FlowGraph::Node& node = graph[id];
    const Holders& held = before[id];
    const std::optional<WordPlace>& to = node.effect.destination;
    note_uses(flow, graph, id, is_meant);
    Holders after =
        node.is_call() ? after_call(graph, id, held) : after_instruction(node.effect, held);
    if (echoes && node.is_call() && held.contains({Registers::arguments[0]})) {
      after.insert({Registers::result});
      if (node.is_tail_call) flow.returned.insert(id);
    }
    if (to && !to->offset && after.contains(*to)) is_meant.set(to->base);
    for (const FlowGraph::NodeId next : node.next) {
      const std::size_t known = before[next].size();
      // The block is not where the branch has just found a zero.
      const auto zero = graph.zero_on_way(id, next);
      std::ranges::copy_if(after, std::inserter(before[next], before[next].end()),
                           [&](const WordPlace& place) { return place != zero; });
      if (before[next].size() > known) waiting.push_back(next);
    }
  }
  return flow;
}

bool may_return_block(const FlowGraph& graph, FlowGraph::NodeId from, const Holders& holders) {
  return !follow_block(graph, from, holders, {}).returned.empty();
}

bool overwrites_unused_field(const FlowGraph& graph, FlowGraph::NodeId from, FlowGraph::NodeId to) {
  for (const FlowGraph::NodeId id : graph.straight_run(to)) {
    if (graph[id].is_call()) break;
    const std::optional<WordPlace>& field = graph[id].effect.destination;
    if (!field || !field->offset || graph.is_on_stack(*field) || graph[id].effect.loaded) continue;
    const auto hands_on = [&](FlowGraph::NodeId side) {
      const BlockFlow flow = follow_block(graph, side, {*field}, {id, from});
      return flow.holders.contains(id) && !flow.stored.empty();
    };
    if (!hands_on(to) && std::ranges::any_of(graph[from].next, hands_on)) return true;
  }
  return false;
}

}  // namespace heapspy
