#include "drops/unfreed_path.h"

#include <algorithm>

namespace heapspy {
namespace {

using Choice = ExitMap::Choice;
using Kind = DropEvidence::Exit::Kind;

// One function's part in it.
class UnfreedPath {
 public:
  using NodeId = FlowGraph::NodeId;
  using Nodes = FlowGraph::Nodes;

  UnfreedPath(const ExitMap& map, std::size_t scope, Callees& callees)
      : map_(map), index_(scope), callees_(callees) {}

  // Whether the caller gets the only pointer: as the result, or in a variable that is filled in.
  bool leaves_block_to(const UnfreedPath& caller) const {
    Nodes kept = callees_.disposals(graph_, flow_);
    std::erase_if(kept, [&](NodeId id) { return flow_.returned.contains(id); });
    const bool fills_in = std::ranges::any_of(
        caller.received_, [](const WordPlace& place) { return place.offset.has_value(); });
    return (caller.arrival_ || !flow_.returned.empty()) && !caller.received_.empty() &&
           (kept.empty() || (fills_in && kept.size() == 1 && kept == flow_.stored));
  }

  // The branch after which the function no longer frees the block or hands it on.
  std::optional<Choice> find_exit() const {
    for (const auto& [edge, index] : scope_.exits) {
      if (auto choice = judge(map_.exits()[index])) return choice;
    }
    return std::nullopt;
  }

  // A callee that it relies on to take the block.
  std::optional<Choice> find_in_callee() const {
    const Nodes disposals = callees_.disposals(graph_, flow_);
    for (std::size_t index = index_ + 1; index < map_.scopes().size(); ++index) {
      const auto& call = map_.scopes()[index].called_by;
      if (!call || call->scope != index_ || disposals != Nodes{call->node}) continue;
      const UnfreedPath callee(map_, index, callees_);
      auto choice = callee.find_exit();
      if (!choice) choice = callee.find_in_callee();
      if (choice) return choice;
    }
    return std::nullopt;
  }

  // The store that ends the only pointer that it has put anywhere.
  std::optional<Choice> find_overwrite() const {
    if (flow_.stored.size() != 1 || callees_.disposals(graph_, flow_) != flow_.stored)
      return std::nullopt;
    const NodeId store = *flow_.stored.begin();
    const std::optional<WordPlace>& field = graph_[store].effect.destination;
    Nodes overwrites;
    for (const auto& [id, holders] : flow_.holders) {
      const Effect& effect = graph_[id].effect;
      if (field && id != store && !unused_.contains(id) && effect.destination == field &&
          !effect.loaded && holders.contains(*field))
        overwrites.insert(id);
    }
    Nodes barriers = unused_;
    barriers.insert(overwrites.begin(), overwrites.end());
    if (std::ranges::any_of(graph_.reach(store, barriers),
                            [&](NodeId id) { return graph_[id].next.empty(); }))
      return std::nullopt;
    if (overwrites.size() > 1)
      std::erase_if(overwrites, [&](NodeId id) { return !is_seen_to_run(id); });
    return overwrites.size() == 1 ? from_arrival(Kind::overwrite, *overwrites.begin())
                                  : std::nullopt;
  }

  // Where no path at all frees the block or hands it on. `caller` shows whether it is returned.
  std::optional<Choice> find_last_use(const UnfreedPath* caller) const {
    BlockFlow flow = follow_block(graph_, scope_.start, received_, scope_.next_turn(), true);
    if (caller != nullptr && caller->arrival_ && caller->received_.empty()) flow.returned.clear();
    const auto last = last_use(flow_);
    return last && callees_.disposals(graph_, flow).empty() && !may_share_variable(flow)
               ? from_arrival(Kind::last_use, *last)
               : std::nullopt;
  }

 private:
  struct Arrival {
    Address point;
    Ties::Match match;
  };

  std::optional<Arrival> find_arrival() const {
    const auto found = scope_.allocating_call
                           ? scope_.exits.find({*scope_.allocating_call, scope_.start})
                           : scope_.exits.end();
    if (found == scope_.exits.end()) return std::nullopt;
    const ExitMap::Exit& exit = map_.exits()[found->second];
    auto match = map_.match(exit, 1);
    return match ? std::optional<Arrival>({exit.point, std::move(*match)}) : std::nullopt;
  }

  std::set<WordPlace> find_received() const {
    std::set<WordPlace> places = scope_.received;
    if (arrival_) {
      std::erase_if(places, [&](const WordPlace& place) {
        return !arrival_->match.direct_holders.contains(place);
      });
    }
    return places;
  }

  DropEvidence::Exit at(Kind kind, NodeId node, const DropEvidence::Support& support) const {
    return {.kind = kind, .stack = map_.stack_at(scope_, node), .support = support};
  }

  std::optional<Choice> from_arrival(Kind kind, NodeId node) const {
    if (!arrival_) return std::nullopt;
    return Choice{arrival_->point, index_, at(kind, node, arrival_->match.support)};
  }

  std::optional<Choice> judge(const ExitMap::Exit& exit) const {
    const auto match = exit.may_lose_block ? map_.match(exit, 1) : std::nullopt;
    if (!match || !flow_.holders.contains(exit.from)) return std::nullopt;
    const std::set<WordPlace>& holders = flow_.holders.at(exit.from);
    // In a loop a variable may have the block in only some rounds, and a callee has other callers.
    // Enough hits show whether it is at this branch.
    const auto is_seen = [&](const WordPlace& place) {
      return match->direct_holders.contains(place);
    };
    if (holders.empty() || ((match->support.kept >= convincing_blocks || !scope_.frame) &&
                            std::ranges::none_of(holders, is_seen)))
      return std::nullopt;
    // The function's other paths may be run too, by calls that make no such block. A free on this
    // one means that something else is going on.
    if (!callees_.disposals(graph_, follow_within(path_through(exit))).empty() ||
        !would_be_saved(follow_block(graph_, exit.from, holders, scope_.next_turn())))
      return std::nullopt;
    Choice choice{exit.point, exit.scope, map_.describe(exit, match->support)};
    // The branch may only check for an error, and the work goes on.
    if (const auto last = last_use(follow_block(graph_, exit.to, holders, unused_)))
      choice.exit = at(Kind::last_use, *last, match->support);
    return choice;
  }

  // A callback may only look at it, and a function without a result leaves anything in that
  // register.
  bool would_be_saved(const BlockFlow& flow) const {
    const auto takes_it = [&](NodeId call) {
      return callees_.may_free(graph_, flow, call) ||
             (graph_[call].effect.target && callees_.may_keep(graph_, flow, call));
    };
    return !flow.stored.empty() || std::ranges::any_of(flow.passed, takes_it) ||
           (!flow.returned.empty() && callees_.is_result_used(scope_.callers));
  }

  // Code beside a tight loop is only assumed to.
  bool is_seen_to_run(NodeId node) const {
    return std::ranges::any_of(scope_.exits, [&](const auto& each) {
      return map_.exits()[each.second].is_taken &&
             std::ranges::count(graph_.straight_run(each.first.second), node) > 0;
    });
  }

  BlockFlow follow_within(const Nodes& nodes) const {
    return follow_block(graph_, scope_.start, received_, graph_.all_but(nodes), is_result_block_);
  }

  Nodes path_through(const ExitMap::Exit& exit) const {
    Nodes before;
    for (std::vector waiting{exit.from}; !waiting.empty();) {
      const NodeId id = waiting.back();
      waiting.pop_back();
      if (!unused_.contains(id) && before.insert(id).second)
        waiting.insert(waiting.end(), graph_[id].previous.begin(), graph_[id].previous.end());
    }
    before.merge(graph_.reach(exit.to, unused_));
    return before;
  }

  // Other code can get at a variable on the stack only if an address there is taken.
  bool may_share_variable(const BlockFlow& flow) const {
    const auto has_variable = [&](const auto& each) {
      return std::ranges::any_of(each.second,
                                 [&](const WordPlace& place) { return graph_.is_on_stack(place); });
    };
    const auto takes_address = [&](NodeId id) {
      const Effect& effect = graph_[id].effect;
      const auto base =
          effect.source && !effect.source->offset ? effect.source->base : effect.adjusted;
      return base && graph_.is_on_stack({*base, 0}) && !effect.written[Registers::stack_pointer];
    };
    // One that the callee has filled in had its address taken for just that.
    const bool is_filled_in = !received_.contains({Registers::result});
    return std::ranges::any_of(flow.holders, has_variable) &&
           std::ranges::any_of(
               is_filled_in ? graph_.reach(scope_.start, scope_.next_turn()) : graph_.all_but({}),
               takes_address);
  }

  std::optional<NodeId> last_use(const BlockFlow& flow) const {
    for (const NodeId call : flow.passed) {
      const auto has_later_use = [&](NodeId next) {
        return !follow_block(graph_, next, after_call(graph_, call, flow.holders.at(call)), unused_)
                    .passed.empty();
      };
      if (std::ranges::none_of(graph_[call].next, has_later_use)) return call;
    }
    return std::nullopt;
  }

  const ExitMap& map_;
  std::size_t index_;
  Callees& callees_;
  const ExitMap::Scope& scope_ = map_.scopes()[index_];
  const FlowGraph& graph_ = *scope_.graph;
  std::optional<Arrival> arrival_ = find_arrival();
  std::set<WordPlace> received_ = find_received();
  bool is_result_block_ = may_return_block(graph_, scope_.start, received_);
  Nodes unused_ = graph_.all_but(scope_.executed);
  BlockFlow flow_ = follow_within(scope_.executed);  // Along the code that is run.
};

// The next frame out from a scope, on the same stack.
std::optional<std::size_t> caller_of(const ExitMap& map, const ExitMap::Scope& inner) {
  for (std::size_t index = 0; index < map.scopes().size(); ++index) {
    const ExitMap::Scope& outer = map.scopes()[index];
    if (outer.allocating_call && !inner.callers.empty() &&
        outer.graph->find(inner.callers.front()) == outer.allocating_call)
      return index;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Choice> find_unfreed_path(const ExitMap& map, const FollowedBlocks& blocks,
                                        Callees& callees) {
  const bool is_lost = blocks.basis() != DropEvidence::Basis::held;
  std::optional<std::size_t> index;
  if (!map.scopes().empty() && map.scopes().front().frame) index = 0;
  for (std::size_t depth = 0; index && depth < map.scopes().size(); ++depth) {
    const UnfreedPath path(map, *index, callees);
    index = caller_of(map, map.scopes()[*index]);
    std::optional<UnfreedPath> caller;
    if (index) caller.emplace(map, *index, callees);
    auto choice = path.find_exit();
    if (!choice && is_lost) choice = path.find_in_callee();
    if (!choice && is_lost) choice = path.find_overwrite();
    // In the function that makes it, the line that does so says as much.
    if (!choice && is_lost && depth > 0) choice = path.find_last_use(caller ? &*caller : nullptr);
    if (choice) return choice;
    if (!caller || !path.leaves_block_to(*caller)) break;
  }
  return std::nullopt;
}

}  // namespace heapspy
