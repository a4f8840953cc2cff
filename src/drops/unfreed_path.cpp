#include "drops/unfreed_path.h"

#include <algorithm>

namespace heapspy {
namespace {

class UnfreedPath {
 public:
  using NodeId = FlowGraph::NodeId;
  using Nodes = FlowGraph::Nodes;

  UnfreedPath(const ExitMap& map, const ExitMap::Scope& scope, Callees& callees)
      : map_(map),
        scope_(scope),
        callees_(callees),
        unused_(all_but(scope.executed)),
        flow_(follow_within(scope.executed)) {}

  bool returns_block() const { return !flow_.returned.empty(); }
  bool hands_block_on() const { return hands_on(flow_); }

  std::optional<ExitMap::Choice> judge(const ExitMap::Exit& exit) const {
    const auto match =
        map_.points().at(exit.point).may_skip_free ? map_.match(exit, 1) : std::nullopt;
    if (!match || !flow_.holders.contains(exit.from)) return std::nullopt;
    const std::set<WordPlace>& holders = flow_.holders.at(exit.from);
    // In a loop a variable may have the block in only some rounds. Enough hits show whether it has
    // at this branch.
    const auto is_seen = [&](const WordPlace& place) {
      return match->direct_holders.contains(place);
    };
    const auto zero = graph_.zero_on_way(exit.from, exit.to);
    if ((zero && holders.contains(*zero)) ||
        (match->support.kept >= convincing_blocks && std::ranges::none_of(holders, is_seen)) ||
        !callees_.can_free(graph_, exit.from, holders) ||
        callees_.can_free(graph_, exit.to, holders))
      return std::nullopt;
    // The function's other paths may be run too, by calls that make no such block.
    const BlockFlow through = follow_within(path_through(exit));
    if (!through.returned.empty() || hands_on(through)) return std::nullopt;
    ExitMap::Choice choice{exit.point, exit.scope, map_.describe(exit, match->support)};
    // The branch may only check for an error, and the work goes on.
    if (const auto last = last_use(follow_block(graph_, exit.to, holders, unused_)))
      choice.exit = {.kind = DropEvidence::Exit::Kind::last_use,
                     .stack = map_.stack_at(scope_, *last),
                     .support = match->support};
    return choice;
  }

 private:
  Nodes all_but(const Nodes& wanted) const {
    Nodes rest;
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      if (!wanted.contains(id)) rest.insert(id);
    }
    return rest;
  }

  BlockFlow follow_within(const Nodes& nodes) const {
    return follow_block(graph_, scope_.start, {{Registers::result}}, all_but(nodes));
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

  // A free on the path that is taken means that something else is going on.
  bool hands_on(const BlockFlow& flow) const {
    return !flow.stored.empty() || std::ranges::any_of(flow.passed, [&](NodeId call) {
      return callees_.may_keep(graph_, flow, call) || callees_.may_free(graph_, flow, call);
    });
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
  const ExitMap::Scope& scope_;
  const FlowGraph& graph_ = *scope_.graph;
  Callees& callees_;
  Nodes unused_;
  BlockFlow flow_;  // Along the code that is run.
};

}  // namespace

std::optional<ExitMap::Choice> find_unfreed_path(const ExitMap& map, Callees& callees) {
  for (std::size_t index = 0; index < map.scopes().size() && map.scopes()[index].frame; ++index) {
    const UnfreedPath path(map, map.scopes()[index], callees);
    for (const ExitMap::Exit& exit : map.exits()) {
      if (auto choice = exit.scope == index ? path.judge(exit) : std::nullopt) return choice;
    }
    if (path.returns_block() && path.hands_block_on()) break;
  }
  return std::nullopt;
}

}  // namespace heapspy
