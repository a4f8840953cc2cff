#include "analysis/drop_leads.h"

#include <algorithm>
#include <map>
#include <span>

#include "analysis/trend.h"
#include "base/runtime_kind.h"

namespace heapspy {
namespace {

class LeadFinder {
 public:
  LeadFinder(const Observations& observed, Seconds now, std::size_t most_calls)
      : observed_(observed), now_(now), most_calls_(most_calls) {}

  std::vector<DropLead> find() const {
    constexpr std::size_t most_leads = 32;
    Group all;
    for (std::uint32_t index = 0; index < sites_.size(); ++index) {
      const Ledger::Site& site = sites_[index];
      if (!site.is_mapping && !site.collector)
        all.members.push_back({index, observed_.stacks.nodes.at(raw(site.stack)).parent});
    }
    std::vector<Group> growing;
    for (Group& group : split(all))
      std::ranges::move(find_growing(std::move(group)), std::back_inserter(growing));
    std::ranges::stable_sort(growing, std::greater(), &Group::bytes_per_second);
    put_heads_first(std::span(growing).first(std::min(growing.size(), 4 * most_leads)));
    std::vector<DropLead> leads;
    for (const Group& group : growing) {
      if (leads.size() < most_leads &&
          std::ranges::any_of(group.calls, [&](CodeLocation call) { return may_have_bug(call); }))
        leads.push_back(describe(group, growing));
    }
    return leads;
  }

 private:
  struct Member {
    std::uint32_t site = 0;
    std::uint32_t next_frame = 0;  // A node of the tree of stacks.
  };
  struct Group {
    std::vector<CodeLocation> calls;
    std::vector<Member> members;
    Tally live;
    Tally allocated;
    double bytes_per_second = 0;
    double weight = 0;  // That, with the growth of what its blocks may hold.

    double kept_per_second() const { return bytes_per_second * live.blocks / live.bytes; }
    double kept_share() const { return live.blocks / allocated.blocks; }
  };

  double growth_of(const Group& group) const {
    Series series;
    for (const Member& member : group.members) {
      if (sites_[member.site].live.samples > 0)
        add_series(series, sites_[member.site].history.series(now_));
    }
    const auto growth =
        find_growth(series, {group.live.bytes / static_cast<double>(group.live.samples)});
    return growth ? growth->bytes_per_second : 0;
  }

  // By the next frame. Only those with enough live blocks to show a trend.
  std::vector<Group> split(const Group& group) const {
    std::map<std::pair<ModuleId, std::uint64_t>, Group> parts;
    for (const auto& [site, next_frame] : group.members) {
      const StackTree::Node& frame = observed_.stacks.nodes[next_frame];
      const KnownModule* const module = observed_.module(frame.module);
      if (next_frame <= StackTree::incomplete_root || module == nullptr || !module->is_loaded)
        continue;
      Group& part = parts[{frame.module, frame.offset}];
      part.members.push_back({site, frame.parent});
      part.live += sites_[site].live;
      part.allocated += sites_[site].allocated;
    }
    std::vector<Group> large;
    for (auto& [frame, part] : parts) {
      if (part.live.samples < fewest_visible_blocks || part.live.bytes <= 0) continue;
      part.calls = group.calls;
      part.calls.push_back({frame.first, frame.second});
      large.push_back(std::move(part));
    }
    return large;
  }

  // The group itself comes first, if it grows and no one part of it accounts for that. A small leak
  // does not show in the whole of a wrapper of malloc, so the parts are looked at either way.
  std::vector<Group> find_growing(Group group) const {
    std::vector<Group> found;
    for (Group& part : group.calls.size() < most_calls_ ? split(group) : std::vector<Group>()) {
      if (part.members.size() == group.members.size()) return find_growing(std::move(part));
      std::ranges::move(find_growing(std::move(part)), std::back_inserter(found));
    }
    group.bytes_per_second = growth_of(group);
    const auto fastest = std::ranges::max_element(found, {}, &Group::bytes_per_second);
    // A wrapper has the whole program's healthy blocks too, which would drown those that are kept.
    const bool is_whole =
        fastest == found.end() || (fastest->bytes_per_second < 0.8 * group.bytes_per_second &&
                                   group.kept_share() >= fastest->kept_share() / 2);
    if (group.bytes_per_second > 0 && is_whole) found.insert(found.begin(), std::move(group));
    return found;
  }

  // It is the head of a structure that is dropped, and that is often its smallest part. The rest is
  // mostly made by what the head's maker goes on to call.
  void put_heads_first(std::span<Group> groups) const {
    constexpr std::ptrdiff_t own_frames = 3;  // The allocator, a wrapper and the maker.
    std::vector<std::vector<CodeLocation>> stacks;
    stacks.reserve(groups.size());
    for (const Group& group : groups)
      stacks.push_back(observed_.stacks.stack(stacks_of(group).front()).frames);
    for (std::size_t head = 0; head < groups.size(); ++head) {
      for (std::size_t part = 0; part < groups.size(); ++part) {
        const auto unshared =
            stacks[head].rend() - std::mismatch(stacks[head].rbegin(), stacks[head].rend(),
                                                stacks[part].rbegin(), stacks[part].rend())
                                      .first;
        if (part == head || (stacks[part].size() > stacks[head].size() && unshared <= own_frames &&
                             groups[part].kept_per_second() > groups[head].kept_per_second() / 2))
          groups[head].weight += groups[part].bytes_per_second;
      }
    }
    std::ranges::stable_sort(groups, std::greater(), &Group::weight);
  }

  // Nobody who runs heapspy is going to mend an interpreter, or the C library.
  bool may_have_bug(CodeLocation call) const {
    const KnownModule& module = *observed_.module(call.module);
    const OpaqueRuntime* const runtime =
        module.runtime ? find_opaque_runtime(*module.runtime) : nullptr;
    return !is_system_library(module.path) && !is_stock_python(module.path) &&
           (runtime == nullptr || runtime->shares_module());
  }

  std::vector<StackId> stacks_of(Group group) const {
    constexpr std::size_t most = 3;
    std::ranges::stable_sort(group.members, std::greater(),
                             [&](const Member& each) { return sites_[each.site].live.bytes; });
    std::vector<StackId> stacks;
    for (const Member& member :
         std::span(group.members).first(std::min(most, group.members.size())))
      if (sites_[member.site].live.bytes * 4 >= sites_[group.members.front().site].live.bytes)
        stacks.push_back(sites_[member.site].stack);
    return stacks;
  }

  DropLead describe(const Group& group, std::span<const Group> growing) const {
    constexpr std::size_t most_relatives = 8;
    DropLead lead{group.calls, group.kept_per_second(), group.kept_share()};
    lead.stacks = stacks_of(group);
    for (const Group& other : growing) {
      if (&other != &group && other.calls.front() == group.calls.front() &&
          lead.relatives.size() < most_relatives)
        lead.relatives.push_back(stacks_of(other).front());
    }
    Lifetimes::Ending all;
    for (const Member& member : group.members) {
      const auto endings = observed_.lifetimes.endings_by_site().find(member.site);
      if (endings == observed_.lifetimes.endings_by_site().end()) continue;
      for (const auto& [stack, ending] : endings->second) {
        if (stack) lead.frees.push_back(*stack);
        all.blocks += ending.blocks;
        all.total_seconds += ending.total_seconds;
      }
    }
    if (all.blocks > 0) lead.lifetime = Seconds(all.total_seconds / all.blocks);
    return lead;
  }

  const Observations& observed_;
  const std::deque<Ledger::Site>& sites_ = observed_.ledger.sites();
  Seconds now_;
  std::size_t most_calls_;
};

}  // namespace

std::vector<DropLead> find_drop_leads(const Observations& observed, Seconds now,
                                      std::size_t most_calls) {
  return LeadFinder(observed, now, most_calls).find();
}

}  // namespace heapspy
