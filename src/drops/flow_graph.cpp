#include "drops/flow_graph.h"

#include <algorithm>
#include <deque>

namespace heapspy {
namespace {

// The nearest nodes one way, without passing a call.
std::vector<FlowGraph::NodeId> neighbourhood(
    const FlowGraph& graph, FlowGraph::NodeId from,
    std::vector<FlowGraph::NodeId> FlowGraph::Node::* way) {
  constexpr std::size_t most = 24;
  std::vector found{from};
  for (std::size_t done = 0; done < found.size() && found.size() < most; ++done) {
    for (const FlowGraph::NodeId id : graph[found[done]].*way) {
      if (!graph[id].is_call() && std::ranges::count(found, id) == 0) found.push_back(id);
    }
  }
  return found;
}

// The places in memory from which the branch's condition has been worked out.
std::set<WordPlace> sources_of_condition(const FlowGraph& graph, FlowGraph::NodeId branch) {
  struct Step {
    FlowGraph::NodeId node;
    bool needs_flags;
    std::bitset<Registers::count> needed;
  };
  constexpr int most_steps = 32;
  std::set<WordPlace> sources;
  std::deque<Step> steps{{branch, true, {}}};
  for (int taken = 0; !steps.empty() && taken < most_steps; ++taken, steps.pop_front()) {
    for (const FlowGraph::NodeId id : graph[steps.front().node].previous) {
      Step step{id, steps.front().needs_flags, steps.front().needed};
      const Effect& effect = graph[id].effect;
      if (graph[id].is_call()) continue;
      if ((step.needs_flags && effect.sets_flags) || (effect.written & step.needed).any()) {
        step.needs_flags &= !effect.sets_flags;
        step.needed = (step.needed & ~effect.written) | effect.read;
        if (effect.adjusted) step.needed.set(*effect.adjusted);
        if (effect.loaded) sources.insert(*effect.loaded);
      }
      if (step.needs_flags || step.needed.any()) steps.push_back(step);
    }
  }
  return sources;
}

}  // namespace

std::optional<FlowGraph::NodeId> FlowGraph::find(Address address) const {
  const auto after = by_address.upper_bound(address);
  if (after == by_address.begin()) return std::nullopt;
  const NodeId id = std::prev(after)->second;
  return address < nodes[id].effect.next ? std::optional(id) : std::nullopt;
}

FlowGraph::Nodes FlowGraph::all_but(const Nodes& wanted) const {
  Nodes rest;
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (!wanted.contains(id)) rest.insert(rest.end(), id);
  }
  return rest;
}

FlowGraph::Nodes FlowGraph::reach(NodeId from, const Nodes& barriers) const {
  Nodes reached;
  for (std::vector waiting{from}; !waiting.empty();) {
    const NodeId id = waiting.back();
    waiting.pop_back();
    if (!barriers.contains(id) && reached.insert(id).second)
      waiting.insert(waiting.end(), nodes[id].next.begin(), nodes[id].next.end());
  }
  return reached;
}

FlowGraph::Edges FlowGraph::edges_away_from(const Nodes& goals, const Nodes& within) const {
  Nodes leading = goals;
  for (std::vector<NodeId> waiting(goals.begin(), goals.end()); !waiting.empty();) {
    const NodeId id = waiting.back();
    waiting.pop_back();
    for (const NodeId earlier : nodes[id].previous) {
      if (within.contains(earlier) && leading.insert(earlier).second) waiting.push_back(earlier);
    }
  }
  Edges edges;
  for (const NodeId from : leading) {
    for (const NodeId to : nodes[from].next) {
      if (nodes[from].next.size() > 1 && !leading.contains(to)) edges.emplace(from, to);
    }
  }
  return edges;
}

std::vector<FlowGraph::NodeId> FlowGraph::straight_run(NodeId from) const {
  std::vector run{from};
  while (nodes[run.back()].next.size() == 1 && run.size() < nodes.size())
    run.push_back(nodes[run.back()].next.front());
  return run;
}

bool FlowGraph::is_on_stack(const WordPlace& place) const {
  return place.offset && (place.base == Registers::stack_pointer ||
                          (has_frame_pointer && place.base == Registers::frame_pointer));
}

bool FlowGraph::is_near_tight_loop(Address address) const {
  constexpr std::uint64_t line = 64;
  constexpr std::uint64_t longest_loop = 128;
  const Address start = address.align_down(line);
  const auto last = by_address.lower_bound(start + line + longest_loop);
  return std::any_of(by_address.lower_bound(start), last, [&](const auto& end) {
    const Node& jump = nodes[end.second];
    const Address head = jump.effect.target;
    if (jump.is_call() || !head || jump.address - head > longest_loop || head >= start + line)
      return false;
    // Much that jumps back only joins a shared way out.
    Nodes barriers;
    for (auto each = by_address.lower_bound(head); each->first <= jump.address; ++each) {
      if (nodes[each->second].is_call()) barriers.insert(each->second);
      for (const NodeId next : nodes[each->second].next) {
        if (nodes[next].address < head || nodes[next].address > jump.address) barriers.insert(next);
      }
      if (each->second == end.second) break;
    }
    const auto first = find(head);
    return first && reach(*first, barriers).contains(end.second);
  });
}

std::optional<std::int64_t> FlowGraph::tested_count(NodeId branch) const {
  const std::set<WordPlace> sources = sources_of_condition(*this, branch);
  std::vector around = neighbourhood(*this, branch, &Node::previous);
  std::ranges::copy(neighbourhood(*this, branch, &Node::next), std::back_inserter(around));
  if (std::ranges::none_of(around, [&](NodeId id) { return nodes[id].effect.may_decrement; }))
    return std::nullopt;
  for (const NodeId id : around) {
    const std::optional<WordPlace>& stored = nodes[id].effect.stored;
    if (stored && sources.contains(*stored) && !is_on_stack(*stored)) return stored->offset;
  }
  return std::nullopt;
}

std::optional<WordPlace> FlowGraph::zero_on_way(NodeId from, NodeId to) const {
  const Effect::Condition condition = nodes[from].effect.condition;
  if (condition == Effect::Condition::other ||
      (condition == Effect::Condition::zero) != (to == nodes[from].next.back()))
    return std::nullopt;
  for (const NodeId id : neighbourhood(*this, from, &Node::previous)) {
    if (nodes[id].effect.sets_flags) return nodes[id].effect.tested;
  }
  return std::nullopt;
}

}  // namespace heapspy
