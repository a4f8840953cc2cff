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

  std::vector<DropLead> find() && {
    Group all;
    for (std::uint32_t index = 0; index < sites_.size(); ++index) {
      const Ledger::Site& site = sites_[index];
      if (!site.is_mapping && !site.collector)
        all.members.push_back({index, observed_.stacks.nodes.at(raw(site.stack)).parent});
    }
    for (const Group& group : split(all)) {
      relatives_ = stacks_of(group);
      descend(group);
    }
    return std::move(leads_);
  }

 private:
  struct Member {
    std::uint32_t site = 0;
    std::uint32_t next_frame = 0;  // A node of the tree of stacks.
  };
  struct Group {
    std::vector<CodeLocation> calls;
    std::vector<Member> members;
    double bytes_per_second = 0;
    double blocks_per_second = 0;
    double kept_share = 0;
  };

  void measure(Group& group) const {
    Tally live;
    Tally allocated;
    for (const Member& member : group.members) {
      live += sites_[member.site].live;
      allocated += sites_[member.site].allocated;
    }
    if (live.samples < fewest_visible_blocks || live.bytes <= 0) return;
    Series series;
    for (const Member& member : group.members) {
      if (sites_[member.site].live.samples > 0) add_series(series, sites_[member.site].history.series(now_));
    }
    const auto growth = find_growth(series, {live.bytes / static_cast<double>(live.samples)});
    group.bytes_per_second = growth ? growth->bytes_per_second : 0;
    group.blocks_per_second = group.bytes_per_second * live.blocks / live.bytes;
    group.kept_share = live.blocks / allocated.blocks;
  }

  // By the next frame. Only those that grow, the fastest first.
  std::vector<Group> split(const Group& group) const {
    std::map<std::pair<ModuleId, std::uint64_t>, Group> parts;
    for (const auto& [site, next_frame] : group.members) {
      const StackTree::Node& frame = observed_.stacks.nodes[next_frame];
      const KnownModule* const module = observed_.module(frame.module);
      if (next_frame > StackTree::incomplete_root && module != nullptr && module->is_loaded)
        parts[{frame.module, frame.offset}].members.push_back({site, frame.parent});
    }
    std::vector<Group> growing;
    for (auto& [frame, part] : parts) {
      if (measure(part); part.bytes_per_second <= 0) continue;
      part.calls = group.calls;
      part.calls.push_back({frame.first, frame.second});
      growing.push_back(std::move(part));
    }
    std::ranges::stable_sort(growing, std::greater(), &Group::bytes_per_second);
    return growing;
  }

  void descend(const Group& group) {
    constexpr std::size_t most_leads = 32;
    if (leads_.size() >= most_leads) return;
    const std::vector<Group> parts = group.calls.size() < most_calls_ ? split(group) : std::vector<Group>();
    // A wrapper of malloc has the whole program's healthy blocks too, which would drown these.
    const bool is_whole = parts.empty() || (parts.front().bytes_per_second < 0.8 * group.bytes_per_second &&
                                            group.kept_share >= parts.front().kept_share / 4);
    if (is_whole && std::ranges::any_of(group.calls, [&](CodeLocation call) { return may_have_bug(call); }))
      leads_.push_back(describe(group));
    for (const Group& part : parts) descend(part);
  }

  // Nobody who runs heapspy is going to mend an interpreter, or the C library.
  bool may_have_bug(CodeLocation call) const {
    const KnownModule& module = *observed_.module(call.module);
    const OpaqueRuntime* const runtime = module.runtime ? find_opaque_runtime(*module.runtime) : nullptr;
    return !is_system_library(module.path) && !is_stock_python(module.path) &&
           (runtime == nullptr || runtime->shares_module());
  }

  std::vector<StackId> stacks_of(Group group) const {
    constexpr std::size_t most = 8;
    std::ranges::stable_sort(group.members, std::greater(), [&](const Member& each) { return sites_[each.site].live.bytes; });
    std::vector<StackId> stacks;
    for (const Member& member : std::span(group.members).first(std::min(most, group.members.size())))
      stacks.push_back(sites_[member.site].stack);
    return stacks;
  }

  DropLead describe(const Group& group) const {
    DropLead lead{group.calls, group.blocks_per_second, group.kept_share};
    lead.relatives = stacks_of(group);
    lead.relatives.insert(lead.relatives.end(), relatives_.begin(), relatives_.end());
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
  std::vector<StackId> relatives_;
  std::vector<DropLead> leads_;
};

}  // namespace

std::vector<DropLead> find_drop_leads(const Observations& observed, Seconds now, std::size_t most_calls) {
  return LeadFinder(observed, now, most_calls).find();
}

}  // namespace heapspy
