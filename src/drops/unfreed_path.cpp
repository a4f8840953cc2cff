#include "drops/unfreed_path.h"

#include <algorithm>

namespace heapspy {
namespace {

class UnfreedPath {
 public:
  using Nodes = FlowGraph::Nodes;

  UnfreedPath(const ExitMap& map, std::size_t scope, Callees& callees)
      : map_(map), index_(scope), callees_(callees) {
    for (FlowGraph::NodeId id = 0; id < graph_.nodes.size(); ++id) {
      if (!scope_.executed.contains(id)) untaken_.insert(id);
    }
    flow_ = follow_block(graph_, scope_.start, {{Registers::result}}, untaken_);
  }

  bool returns_block() const { return !flow_.returned.empty(); }
  // Or is seen to free it, in which case something else is going on.
  bool hands_block_on() const {
    return !flow_.stored.empty() || std::ranges::any_of(flow_.passed, [&](FlowGraph::NodeId call) {
             return callees_.may_keep(graph_, flow_, call) || callees_.may_free(graph_, flow_, call);
           });
  }

  std::optional<ExitMap::Choice> find() const {
    for (const ExitMap::Exit& exit : map_.exits()) {
      const auto match = exit.scope == index_ && !exit.is_throw ? map_.match(exit, 1) : std::nullopt;
      if (!match || !flow_.holders.contains(exit.from)) continue;
      const std::set<WordPlace>& holders = flow_.holders.at(exit.from);
      // In a loop a variable may have the block in only some rounds. Enough hits show whether it
      // has at this branch.
      const auto is_seen = [&](const WordPlace& place) { return match->direct_holders.contains(place); };
      const auto zero = graph_.zero_on_way(exit.from, exit.to);
      if ((zero && holders.contains(*zero)) ||
          (match->support.kept >= convincing_blocks && std::ranges::none_of(holders, is_seen)))
        continue;
      if (!can_free(exit.from, holders) || can_free(exit.to, holders)) continue;
      DropEvidence::Exit found = map_.describe(exit, match->support);
      // The branch may only check for an error, and the work goes on.
      const Nodes later = follow_block(graph_, exit.to, holders, untaken_).passed;
      const auto last = std::ranges::find_if(later, [&](FlowGraph::NodeId call) {
        return std::ranges::none_of(graph_[call].next, [&](FlowGraph::NodeId next) {
          return !follow_block(graph_, next, kept_after(call), untaken_).passed.empty();
        });
      });
      if (last != later.end())
        found = {.kind = DropEvidence::Exit::Kind::last_use, .stack = map_.stack_at(scope_, *last), .support = match->support};
      return ExitMap::Choice{exit.point, std::move(found)};
    }
    return std::nullopt;
  }

 private:
  std::set<WordPlace> kept_after(FlowGraph::NodeId call) const { return after_call(graph_, flow_.holders.at(call)); }

  bool can_free(FlowGraph::NodeId from, const std::set<WordPlace>& holders) const {
    const BlockFlow flow = follow_block(graph_, from, holders, {});
    return std::ranges::any_of(flow.passed, [&](FlowGraph::NodeId call) { return callees_.may_free(graph_, flow, call); });
  }

  const ExitMap& map_;
  std::size_t index_;
  Callees& callees_;
  const ExitMap::Scope& scope_ = map_.scopes()[index_];
  const FlowGraph& graph_ = *scope_.graph;
  Nodes untaken_;
  BlockFlow flow_;  // Along the code that is run.
};

}  // namespace

std::optional<ExitMap::Choice> find_unfreed_path(const ExitMap& map, Callees& callees) {
  for (std::size_t scope = 0; scope < map.scopes().size() && map.scopes()[scope].frame; ++scope) {
    const UnfreedPath path(map, scope, callees);
    if (path.hands_block_on()) break;
    if (!path.returns_block()) return path.find();
  }
  return std::nullopt;
}

}  // namespace heapspy
