#include "analysis/unanswered_reference.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/pairing.h"

namespace heapspy {
namespace {

struct NamedHistory {
  std::vector<ReferenceTotal> totals;
  std::uint32_t kept = 0;
  std::uint32_t freed = 0;
};

// A get or a put is in the function that calls `hold` or copies the shared pointer, and not in
// those. Such a helper is a library's. Or it only gets or only puts, and healthy objects come to it
// from several functions. Or it is inlined, as every other change to the count is.
void strip_helpers(const Report& report, const FrameIds& ids,
                   std::vector<NamedHistory>& histories) {
  struct Use {
    std::set<std::uint32_t> callers;
    std::set<bool> directions;
    bool is_healthy = false;
  };
  std::map<std::uint32_t, Use> uses;
  bool are_all_inlined = true;
  for (NamedHistory& history : histories) {
    for (ReferenceTotal& total : history.totals) {
      Report::Stack& stack = total.stack;
      const auto own = std::ranges::find_if(stack, [&](std::uint32_t frame) {
        return report.frames[frame].role > FrameRole::library;
      });
      // An atomic's operator is a frame or two. More make up a smart pointer, which is the helper.
      are_all_inlined &= total.is_birth || (own != stack.end() && own - stack.begin() <= 2 &&
                                            report.frames[*own].inlined);
      if (own != stack.end()) stack.erase(stack.begin(), own);
      if (stack.size() < 2 || total.is_birth) continue;
      Use& use = uses[ids.function[stack[0]]];
      use.callers.insert(ids.function[stack[1]]);
      use.directions.insert(total.is_get);
      use.is_healthy |= history.freed > 0;
    }
  }
  for (NamedHistory& history : histories) {
    for (ReferenceTotal& total : history.totals) {
      if (total.stack.size() < 2 || total.is_birth) continue;
      const Use& use = uses[ids.function[total.stack[0]]];
      if (use.directions.size() == 1 &&
          (are_all_inlined || (use.is_healthy && use.callers.size() > 1)))
        total.stack.erase(total.stack.begin());
    }
  }
}

// Whether the function that has this get has as many puts.
bool is_put_back(const FrameIds& ids, const NamedHistory& history, const ReferenceTotal& get) {
  std::int64_t balance = 0;
  for (const ReferenceTotal& total : history.totals) {
    if (ids.function[total.stack.front()] == ids.function[get.stack.front()])
      balance += total.is_get ? 1 : -1;
  }
  return balance <= 0;
}

}  // namespace

std::optional<UnansweredReference> find_unanswered_reference(
    const Report& report, std::span<const DropEvidence::History> histories,
    const std::function<Report::Stack(std::span<const CodeLocation>)>& name) {
  std::vector<NamedHistory> named;
  std::uint32_t kept = 0;
  for (const DropEvidence::History& history : histories) {
    NamedHistory& each = named.emplace_back(NamedHistory{{}, history.kept, history.freed});
    for (const auto& [stack, is_get, is_birth] : history.changes) {
      if (!stack.empty())
        each.totals.push_back({name(stack), is_get, is_birth, 1, each.totals.size() + 1});
    }
    kept += history.kept;
  }
  const FrameIds ids(report);
  strip_helpers(report, ids, named);
  const auto place_of = [&](const ReferenceTotal& total) { return ids.place[total.stack.front()]; };

  // For each get: the freed objects that had it, and those of them that had its function's put too.
  std::map<std::uint32_t, std::pair<std::uint32_t, std::uint32_t>> healthy;
  for (const NamedHistory& history : named) {
    for (const ReferenceTotal& total : history.totals) {
      if (!total.is_get) continue;
      healthy[place_of(total)].first += history.freed;
      healthy[place_of(total)].second += is_put_back(ids, history, total) ? history.freed : 0;
    }
  }

  std::map<std::uint32_t, UnansweredReference> votes;
  for (NamedHistory& history : named) {
    for (ReferenceTotal& total : history.totals)
      total.is_proven = healthy[place_of(total)].first > 0;
    const auto index =
        history.kept > 0 ? find_unanswered_get(report, ids, history.totals) : std::nullopt;
    if (!index || history.totals[*index].is_birth ||
        is_put_back(ids, history, history.totals[*index]))
      continue;
    const ReferenceTotal& get = history.totals[*index];
    const auto [had_it, put_it_back] = healthy[place_of(get)];
    UnansweredReference& vote =
        votes.try_emplace(place_of(get), UnansweredReference{get.stack}).first->second;
    vote.support = {vote.support.kept + history.kept, had_it - put_it_back};
    vote.support.share = static_cast<double>(vote.support.kept) / kept;
  }
  for (const auto& [place, vote] : votes) {
    if (vote.support.share > 0.5 && vote.support.freed * 9 <= vote.support.kept) return vote;
  }
  return std::nullopt;
}

}  // namespace heapspy
