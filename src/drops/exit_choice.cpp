#include "drops/exit_choice.h"

#include <algorithm>
#include <tuple>

#include "drops/callees.h"
#include "drops/unfreed_path.h"

namespace heapspy {
namespace {

using Nodes = FlowGraph::Nodes;

// What taking an exit does to the block, the weakest evidence first.
enum class Loss : std::uint8_t {
  none,
  skips_code,      // That healthy blocks pass through.
  skips_use,       // Some of what is done with the block.
  skips_all_uses,  // Nothing that could keep it is done with it any more.
  skips_free,      // The function could still have freed it, and now cannot.
};

struct Candidate {
  const ExitMap::Exit* exit = nullptr;
  const ExitMap::Scope* scope = nullptr;
  Ties::Match match;
  Loss loss = Loss::none;
  std::size_t skipped = 0;  // Instructions that healthy blocks pass.
  bool passes_block_on = false;
  bool comes_after_frees = false;
  bool passes_error_on = false;  // It tests how the allocating call went, and has no block itself.

  bool is_strong() const { return loss >= Loss::skips_all_uses; }
  auto worth() const { return std::tuple(loss, skipped, match.support.share); }
};

bool overlap(const Nodes& one, const Nodes& other) {
  return std::ranges::any_of(one, [&](FlowGraph::NodeId id) { return other.contains(id); });
}

Nodes without(Nodes nodes, const Nodes& others) {
  std::erase_if(nodes, [&](FlowGraph::NodeId id) { return others.contains(id); });
  return nodes;
}

// Where one side of a branch leads.
struct Side {
  Nodes reached;
  BlockFlow flow;
  bool frees_block = false;  // It is seen to give the block to a function that frees.
  bool may_keep = false;     // It stores or returns the block, or passes it to a function that may.
  bool can_free = false;     // Or at least comes to a call that has freed one.
};

class ExitJudge {
 public:
  ExitJudge(Candidate& candidate, const FreePaths& free_paths, Callees& callees)
      : candidate_(candidate), free_paths_(free_paths), callees_(callees) {
    // The next round of a loop is about the next block, unless this one hangs in a structure.
    const bool is_in_variable =
        std::ranges::any_of(graph_[exit_.from].next, [&](FlowGraph::NodeId side) {
          return !follow_block(graph_, side, candidate.match.direct_holders, {}).all().empty();
        });
    if (!is_in_variable && !(follows_allocating_call() && candidate.match.holders.empty())) return;
    barriers_.insert(exit_.from);
    if (scope_.allocating_call) barriers_.insert(*scope_.allocating_call);
  }

  void judge(bool is_held) {
    if (exit_.is_throw) {
      candidate_.loss =
          side_from(graph_[exit_.from].next).can_free ? Loss::skips_free : Loss::skips_all_uses;
      return;
    }
    // A count that stays above zero was left too high somewhere else.
    if (graph_.tested_count(exit_.from)) return;
    std::vector others = graph_[exit_.from].next;
    std::erase(others, exit_.to);
    const Side taken = side_from({exit_.to});
    const Side other = side_from(others);
    const Nodes skipped = without(other.reached, taken.reached);
    candidate_.skipped = skipped.size() - without(skipped, scope_.executed).size();
    candidate_.passes_block_on = !without(taken.flow.passed, other.reached).empty();
    candidate_.passes_error_on = follows_allocating_call() && !has_block_in_register();
    const bool has_block = !candidate_.match.holders.empty();
    const bool is_handed_on =
        !taken.flow.returned.empty() || (!taken.flow.stored.empty() && !is_held);
    // A branch that always goes this way may have a kept block left over in a register.
    const bool is_taken_by_all = candidate_.skipped == 0 && !candidate_.match.is_whole;
    if (is_handed_on || is_taken_by_all || (!scope_.frame && !has_block) ||
        (!candidate_.passes_error_on && only_guards_free(others, skipped)))
      return;
    if (scope_.frame && overwrites_unused_field(graph_, exit_.from, exit_.to)) {
      candidate_.loss = Loss::skips_all_uses;
      return;
    }
    if (scope_.frame && candidate_.comes_after_frees && !leads_to_disposal(others)) return;
    // Both sides may come to the free, one of them with another pointer in the variable.
    const bool loses_pointer =
        !candidate_.match.direct_holders.empty() && other.frees_block && taken.flow.all().empty();
    if ((other.can_free && !taken.can_free) || loses_pointer) {
      candidate_.loss = Loss::skips_free;
      return;
    }
    // If this side has a free of its own, a later branch must be what misses it. And if nothing
    // goes the other way, nothing shows that it would have saved the block.
    if ((taken.can_free && candidate_.passes_block_on) || candidate_.skipped == 0) return;
    const bool skips_use = !without(other.flow.all(), taken.flow.all()).empty();
    candidate_.loss =
        !skips_use ? Loss::skips_code
        : taken.flow.all().empty() || (other.may_keep && !taken.may_keep && !taken.can_free)
            ? Loss::skips_all_uses
            : Loss::skips_use;
  }

 private:
  Side side_from(const std::vector<FlowGraph::NodeId>& starts) const {
    Side side;
    for (const FlowGraph::NodeId start : starts) {
      side.reached.merge(graph_.reach(start, barriers_));
      BlockFlow flow = follow_block(graph_, start, candidate_.match.holders, barriers_);
      // A free that no healthy block has been seen to take counts too.
      side.frees_block |= std::ranges::any_of(flow.passed, [&](FlowGraph::NodeId call) {
        return frees_.contains(call) || callees_.may_free(graph_, flow, call);
      });
      // A function without a result leaves anything in that register.
      if (!is_result_used_) flow.returned.clear();
      side.may_keep |= !callees_.disposals(graph_, flow).empty();
      side.flow.passed.merge(flow.passed);
      side.flow.stored.merge(flow.stored);
      side.flow.returned.merge(flow.returned);
    }
    side.can_free = side.frees_block || overlap(side.reached, frees_);
    return side;
  }

  // Other blocks, which have been freed, may be all that is seen to go those ways. A switch that is
  // not run is left out, since it seems to lead to every other switch's cases too.
  bool leads_to_disposal(const std::vector<FlowGraph::NodeId>& sides) const {
    Nodes barriers = scope_.next_turn();
    barriers.insert(exit_.from);
    for (const FlowGraph::NodeId id : graph_.all_but(scope_.executed)) {
      if (graph_[id].effect.flow == Effect::Flow::computed_jump) barriers.insert(id);
    }
    return std::ranges::any_of(sides, [&](FlowGraph::NodeId side) {
      return overlap(graph_.reach(side, barriers), frees_) ||
             !follow_block(graph_, side, candidate_.match.direct_holders, barriers).stored.empty();
    });
  }

  bool follows_allocating_call() const {
    const std::vector run = graph_.straight_run(scope_.start);
    return scope_.frame > 0U && run.back() == exit_.from &&
           std::ranges::none_of(run, [&](FlowGraph::NodeId id) { return graph_[id].is_call(); });
  }

  // A call leaves anything in the other registers.
  bool has_block_in_register() const {
    return std::ranges::any_of(candidate_.match.holders, [](const WordPlace& place) {
      return !place.offset && (place.base == Registers::result ||
                               std::ranges::count(Registers::callee_saved, place.base) > 0);
    });
  }

  // In `if (p) free(p)`, the pointer had gone already, or was for another block. But if it is what
  // the allocating call has returned, that call has failed and left the block somewhere else.
  bool only_guards_free(const std::vector<FlowGraph::NodeId>& others, const Nodes& skipped) const {
    const auto tested = graph_.zero_on_way(exit_.from, exit_.to);
    if (!tested || others.size() != 1 || is_result_of_failed_call(*tested)) return false;
    const Nodes passed = follow_block(graph_, others.front(), {*tested}, barriers_).passed;
    return overlap(passed, frees_) && !overlap(without(skipped, passed), frees_);
  }

  bool is_result_of_failed_call(const WordPlace& place) const {
    if (!scope_.frame) return false;
    const BlockFlow flow =
        follow_block(graph_, scope_.start, {{Registers::result}}, scope_.next_turn());
    const auto holders = flow.holders.find(exit_.from);
    return holders != flow.holders.end() && holders->second.contains(place) &&
           std::ranges::any_of(candidate_.match.direct_holders, [&](const WordPlace& each) {
             return each.offset && !holders->second.contains(each);
           });
  }

  Candidate& candidate_;
  const FreePaths& free_paths_;
  Callees& callees_;
  const ExitMap::Exit& exit_ = *candidate_.exit;
  const ExitMap::Scope& scope_ = *candidate_.scope;
  const FlowGraph& graph_ = *scope_.graph;
  const Nodes frees_ = free_paths_.calls_in(graph_);
  const bool is_result_used_ = scope_.callers.empty() || callees_.is_result_used(scope_.callers);
  Nodes barriers_;  // Beyond these, it is the next block's turn.
};

// Where the healthy blocks have gone already, a branch only repeats an earlier test of the input.
bool comes_after_frees(const ExitMap& map, const ExitMap::Exit& exit,
                       const FollowedBlocks& blocks) {
  const ExitMap::Scope& scope = map.scopes()[exit.scope];
  bool is_after = false;
  for (const FlowGraph::NodeId side : (*scope.graph)[exit.from].next) {
    const auto other = scope.exits.find({exit.from, side});
    is_after |= other != scope.exits.end() && side != exit.to &&
                map.exits()[other->second].ties.comes_after_frees(blocks);
  }
  return is_after;
}

// By the scope's place in the map, where the allocating frames come first, from the innermost.
using Candidates = std::map<std::size_t, std::vector<Candidate>>;

// For a frame that is known to have the drop in it, or in a function that it has called.
const Candidate* find_origin(const Candidates& all, Candidates::const_iterator frame) {
  const std::vector<Candidate>& here = frame->second;
  if (frame != all.begin() && std::ranges::any_of(here, &Candidate::passes_error_on)) {
    if (const Candidate* const inner = find_origin(all, std::prev(frame))) return inner;
  }
  const Candidate* best = nullptr;
  for (const Candidate& each : here) {
    const bool is_backed =
        !each.match.holders.empty() || (each.is_strong() && !each.passes_error_on);
    if (is_backed && (best == nullptr || each.worth() > best->worth())) best = &each;
  }
  return best;
}

const Candidate* choose_among(const Candidates& all) {
  const Candidate* best = nullptr;
  for (auto scope = all.begin(); scope != all.end(); ++scope) {
    for (const Candidate& each : scope->second) {
      if (!each.is_strong()) continue;
      if (each.scope->frame) {
        if (const Candidate* const origin = find_origin(all, scope)) return origin;
        continue;
      }
      const auto worth = [](const Candidate& one) {
        return std::tuple(one.loss, -one.scope->distance, one.worth());
      };
      if (best == nullptr || worth(each) > worth(*best)) best = &each;
    }
  }
  return best;
}

}  // namespace

std::optional<ExitMap::Choice> choose_exit(const ExitMap& map, const FollowedBlocks& blocks,
                                           const FreePaths& free_paths, ProgramCode& code) {
  const double kept_share = blocks.kept_share();
  Callees callees(code, free_paths);
  if (kept_share >= nearly_all_kept)
    return map.has_contrast() ? std::nullopt : find_unfreed_path(map, blocks, callees);
  Candidates all;
  for (const ExitMap::Exit& exit : map.exits()) {
    auto match = map.match(exit, kept_share);
    if (!match) continue;
    Candidate candidate{&exit, &map.scopes()[exit.scope], std::move(*match)};
    candidate.comes_after_frees = comes_after_frees(map, exit, blocks);
    ExitJudge(candidate, free_paths, callees).judge(blocks.basis() == DropEvidence::Basis::held);
    if (candidate.loss != Loss::none) all[exit.scope].push_back(std::move(candidate));
  }
  const Candidate* const chosen = choose_among(all);
  if (chosen == nullptr) return std::nullopt;
  DropEvidence::Exit exit = map.describe(*chosen->exit, chosen->match.support);
  exit.passes_block_on = chosen->passes_block_on;
  return ExitMap::Choice{
      chosen->exit->point,
      chosen->exit->scope,
      std::move(exit),
      chosen->is_strong() && !chosen->match.direct_holders.empty() && !chosen->passes_error_on,
      chosen->loss == Loss::skips_free,
      chosen->exit->from};
}

}  // namespace heapspy
