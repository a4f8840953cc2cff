#include "analysis/findings.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/wrappers.h"

namespace heapspy {
namespace {

using Site = Report::Site;

// Memory that is known to be lost counts tenfold.
double weight_of(const Site& site) {
  return site.resident_growth() * (site.verdict == Verdict::lost ? 10 : 1);
}

auto suspicion(const Site& site) {
  const bool leaks = is_leak(site.verdict);
  const auto suspect = static_cast<double>(site.suspect_bytes.value_or(site.live_bytes));
  return std::tuple(leaks && !site.suppressed, leaks, site.verdict != Verdict::transient,
                    leaks ? weight_of(site) : suspect * site.resident_share(), site.live_bytes,
                    site.allocated_bytes);
}

// Joins leaking sites that have one cause, by union-find. Ranking has put those sites first, so
// their indices count from 0. A group's leader is its lowest index.
class Grouper {
 public:
  explicit Grouper(Report& report) : report_(report), ids_(report) {
    const Wrappers of_lost(report, ids_, Verdict::lost);
    const Wrappers of_growing(report, ids_, Verdict::growing);
    for (Site& site : report.sites) {
      site.blamed_frame.reset();
      const bool leaks = is_leak(site.verdict);
      for (const std::uint32_t function : functions_in(site.stack))
        balance_[function] += leaks ? 1 : -1;
      if (!leaks || site.suppressed) continue;
      if (!site.stack.empty())
        site.blamed_frame =
            (site.verdict == Verdict::lost ? of_lost : of_growing).first_frame_past(site);
      leaders_.push_back(leaders_.size());
    }
  }

  std::vector<std::vector<std::size_t>> group() {
    join_by([&](const Site& site) { return key(ids_.place[from_blame(site).front()]); });
    join_by([](const Site& site) { return site.structure ? key(*site.structure) : std::nullopt; });
    join_by([&](const Site& site) { return library_call_of(site); });
    join_by_holder();
    join_crowds();
    std::map<std::size_t, std::vector<std::size_t>> members;
    for (std::size_t site = 0; site < leaders_.size(); ++site)
      members[leader_of(site)].push_back(site);
    std::vector<std::vector<std::size_t>> groups;
    for (auto& [leader, sites] : members) {
      blame_shared_caller(sites);
      groups.push_back(std::move(sites));
    }
    return groups;
  }

 private:
  using Key = std::optional<std::pair<std::uint64_t, std::uint64_t>>;
  static Key key(std::uint64_t first, std::uint64_t second = 0) { return std::pair(first, second); }

  const Report::Frame& frame(std::uint32_t index) const { return report_.frames[index]; }
  std::span<const std::uint32_t> from_blame(const Site& site) const {
    return std::span(site.stack).subspan(site.blamed_frame.value_or(0));
  }
  // Each once, however it recurses.
  std::set<std::uint32_t> functions_in(std::span<const std::uint32_t> frames) const {
    std::set<std::uint32_t> functions;
    for (const std::uint32_t index : frames) functions.insert(ids_.function[index]);
    return functions;
  }
  // Under an event loop, most sites are healthy. Under a forgotten constructor, most leak.
  bool mostly_leaks(std::uint32_t index) const { return balance_.at(ids_.function[index]) >= 0; }

  std::size_t leader_of(std::size_t site) {
    while (leaders_[site] != site) site = leaders_[site] = leaders_[leaders_[site]];
    return site;
  }
  void join(std::size_t one, std::size_t other) {
    const auto [first, second] = std::minmax({leader_of(one), leader_of(other)});
    leaders_[second] = first;
  }
  void join_by(const std::function<Key(const Site&)>& key_of) {
    std::map<Key, std::size_t> first_with;
    for (std::size_t site = 0; site < leaders_.size(); ++site) {
      if (report_.sites[site].stack.empty()) continue;
      if (const Key found = key_of(report_.sites[site]))
        join(site, first_with.try_emplace(found, site).first->second);
    }
  }

  // The program's call into the library in which the blame falls.
  Key library_call_of(const Site& site) const {
    const std::span<const std::uint32_t> frames = from_blame(site);
    const auto outermost = std::find_if(frames.rbegin(), frames.rend(), [&](std::uint32_t index) {
      return !is_in_runtime(frame(index));
    });
    if (!site.stack_complete || outermost == frames.rend() || site.garbage_collected)
      return std::nullopt;
    const auto call = std::ranges::find(frames, frame(*outermost).module,
                                        [&](std::uint32_t index) { return frame(index).module; });
    if (call == frames.begin() || frame(call[-1]).language || is_in_runtime(frame(call[-1])) ||
        !mostly_leaks(call[-1]))
      return std::nullopt;
    return key(ids_.place[*call], ids_.function[call[-1]]);
  }

  // The parts of one record: held by the same root, and made close together.
  void join_by_holder() {
    constexpr std::size_t closeness = 2;
    std::map<std::pair<std::string_view, std::uint32_t>, std::size_t> first_with;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Site& site = report_.sites[index];
      if (!site.holder_path || !site.holder_path->variable) continue;
      const std::span<const std::uint32_t> frames = from_blame(site);
      for (const std::uint32_t function :
           functions_in(frames.first(std::min(frames.size(), closeness)))) {
        join(index,
             first_with.try_emplace({*site.holder_path->variable, function}, index).first->second);
      }
    }
  }

  // Eight separate bugs under one function are less likely than one bug in that function.
  void join_crowds() {
    constexpr std::size_t crowd = 8;
    struct Caller {
      std::size_t height = 0;
      std::vector<std::size_t> sites;
    };
    std::map<std::uint32_t, Caller> callers;
    for (std::size_t site = 0; site < leaders_.size(); ++site) {
      const std::span<const std::uint32_t> frames = from_blame(report_.sites[site]);
      for (std::size_t depth = 0; depth + 1 < frames.size(); ++depth) {
        const bool starts_thread =
            frame(frames[depth]).function == "main" || is_in_runtime(frame(frames[depth + 1]));
        if (starts_thread) break;
        if (!mostly_leaks(frames[depth])) continue;
        Caller& caller = callers[ids_.function[frames[depth]]];
        caller.height = std::max(caller.height, frames.size() - depth);
        caller.sites.push_back(site);
      }
    }
    std::multimap<std::size_t, const Caller*, std::greater<>> innermost_first;
    for (const auto& [function, caller] : callers) innermost_first.emplace(caller.height, &caller);
    for (const auto& [height, caller] : innermost_first) {
      std::set<std::size_t> groups;
      for (const std::size_t site : caller->sites) groups.insert(leader_of(site));
      if (groups.size() < crowd) continue;
      for (const std::size_t site : groups) join(site, *groups.begin());
    }
  }

  void blame_shared_caller(const std::vector<std::size_t>& sites) {
    std::map<std::uint32_t, std::size_t> sites_under;
    for (const std::size_t site : sites) {
      for (const std::uint32_t function : functions_in(from_blame(report_.sites[site])))
        ++sites_under[function];
    }
    for (const std::size_t index : sites) {
      Site& site = report_.sites[index];
      const std::span<const std::uint32_t> frames = from_blame(site);
      const auto shared = std::ranges::find_if(frames, [&](std::uint32_t each) {
        return sites_under[ids_.function[each]] == sites.size() && !is_in_runtime(frame(each));
      });
      if (shared != frames.end()) *site.blamed_frame += shared - frames.begin();
    }
  }

  Report& report_;
  const FrameIds ids_;
  std::map<std::uint32_t, long> balance_;  // By function: leaking sites under it, less others.
  std::vector<std::size_t> leaders_;
};

// Names the finding after the blamed frame or, if that has no name, the nearest caller with one.
void name_after(Report::Finding& finding, const Report& report, const Site& site) {
  for (std::size_t depth = blamed_frame(report, site); depth < site.stack.size(); ++depth) {
    const Report::Frame& frame = report.frames[site.stack[depth]];
    if ((!frame.function && !frame.language) ||
        (depth != blamed_frame(report, site) && is_in_runtime(frame)))
      continue;
    finding.function = frame.function;
    finding.file = frame.file;
    finding.line = frame.line;
    return;
  }
}

}  // namespace

void rank(Report& report) {
  std::ranges::stable_sort(report.sites, std::greater(), suspicion);
  std::multimap<double, Report::Finding, std::greater<>> by_weight;
  for (std::vector<std::size_t>& sites : Grouper(report).group()) {
    Report::Finding finding{.verdict = report.sites[sites.front()].verdict};
    name_after(finding, report, report.sites[sites.front()]);
    double weight = 0;
    std::set<std::uint32_t> processes;
    for (const std::size_t index : sites) {
      const Site& site = report.sites[index];
      finding.live_bytes += site.live_bytes;
      finding.growth_bytes_per_second += site.growth_bytes_per_second;
      weight += weight_of(site);
      if (site.leaks_in) {
        processes.insert(site.leaks_in->begin(), site.leaks_in->end());
      } else {
        processes.insert(site.process.value_or(site.pid));
      }
    }
    if (report.processes.size() > 1) finding.processes = processes.size();
    finding.sites = std::move(sites);
    by_weight.emplace(weight, std::move(finding));
  }
  report.findings.clear();
  for (auto& [weight, finding] : by_weight) report.findings.push_back(std::move(finding));
}

}  // namespace heapspy
