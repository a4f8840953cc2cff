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

#include "analysis/rounding.h"
#include "analysis/wrappers.h"
#include "report/losses.h"
#include "report/python_frames.h"
#include "report/runtime_frames.h"

namespace heapspy {
namespace {

using Site = Report::Site;

// Memory that is known to be lost counts tenfold. At the end of a run, it is all that counts.
double weight_of(const Site& site, bool is_finished) {
  if (is_finished) return static_cast<double>(losses_of(site).bytes);
  return site.resident_growth() * (site.verdict == Verdict::lost ? 10 : 1);
}

auto suspicion(const Site& site, bool is_finished) {
  const bool leaks = is_leak(site.verdict);
  const auto suspect = static_cast<double>(site.suspect_bytes.value_or(site.live_bytes));
  return std::tuple(leaks && !site.suppressed, leaks, site.verdict != Verdict::transient,
                    leaks ? weight_of(site, is_finished) : suspect * site.resident_share(),
                    site.live_bytes, site.allocated_bytes);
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
      if (const auto call = program_call_in(site, first_own_frame(report, site)))
        entries_[frame(call[-1]).module].insert(ids_.function[call[-1]]);
      if (!leaks || site.suppressed) continue;
      if (!site.stack.empty()) {
        site.blamed_frame = blame_native_frame(
            report, site,
            (site.verdict == Verdict::lost ? of_lost : of_growing).first_frame_past(site));
      }
      leaders_.push_back(leaders_.size());
    }
  }

  std::vector<std::vector<std::size_t>> group() {
    // A line that feeds a free list may stand for any number of others.
    join_by([&](const Site& site) {
      return site.recycled ? std::nullopt : key(ids_.place[from_blame(site).front()]);
    });
    join_by([](const Site& site) { return site.structure ? key(*site.structure) : std::nullopt; });
    join_by([&](const Site& site) { return call_key(site); });
    // The parts of a cycle that awaits the collector.
    join_by([&](const Site& site) {
      return site.uncollected ? key(ids_.function[from_blame(site).front()]) : std::nullopt;
    });
    join_by_name_of_holder();
    join_nested();
    join_by_holder();
    join_parts();
    join_crowds();
    std::map<std::size_t, std::vector<std::size_t>> members;
    for (std::size_t site = 0; site < leaders_.size(); ++site)
      members[leader_of(site)].push_back(site);
    std::vector<std::vector<std::size_t>> groups;
    for (auto& [leader, sites] : members) {
      const auto trifles = std::ranges::stable_partition(
          sites, [&, largest = leader](std::size_t site) { return !is_trifle(site, largest); });
      const std::span deciding(sites.begin(), trifles.begin());
      lead_with_holder(deciding);
      blame_shared_caller(deciding);
      groups.push_back(std::move(sites));
    }
    return groups;
  }

 private:
  using Key = std::optional<std::pair<std::uint64_t, std::uint64_t>>;
  static Key key(std::uint64_t first, std::uint64_t second = 0) { return std::pair(first, second); }

  const Report::Frame& frame(std::uint32_t index) const { return report_.frames[index]; }
  std::span<const std::uint32_t> from_blame(const Site& site) const {
    return std::span(site.stack)
        .first(native_depth(report_, site))
        .subspan(site.blamed_frame.value_or(0));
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

  // The program's frame that has called the library in which this one lies. Null if there is none.
  const std::uint32_t* program_call_in(const Site& site, std::size_t depth) const {
    const std::span frames = std::span(site.stack).subspan(depth);
    const auto outermost = std::find_if(frames.rbegin(), frames.rend(), [&](std::uint32_t index) {
      return !is_in_runtime(frame(index));
    });
    if (!site.stack_complete || outermost == frames.rend() || site.garbage_collected ||
        has_python_frames(report_, site))
      return nullptr;
    const auto call = std::ranges::find(frames, frame(*outermost).module,
                                        [&](std::uint32_t index) { return frame(index).module; });
    return call == frames.begin() || frame(call[-1]).language || is_in_runtime(frame(call[-1]))
               ? nullptr
               : &*call;
  }

  // A program that calls only one of a library's functions may be just its launcher.
  Key call_key(const Site& site) const {
    const std::uint32_t* const call = program_call_in(site, *site.blamed_frame);
    if (call == nullptr) return std::nullopt;
    const auto entries = entries_.find(frame(call[-1]).module);
    const bool is_served = entries != entries_.end() && entries->second.size() > 1;
    return is_served || mostly_leaks(call[-1]) ? key(ids_.place[*call], ids_.function[call[-1]])
                                               : std::nullopt;
  }

  void join_by_name_of_holder() {
    std::map<std::string, std::size_t> first_with;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Site& site = report_.sites[index];
      if (site.holder_type && site.holder)
        join(index, first_with.try_emplace(*site.holder, index).first->second);
    }
  }

  // Where types have said who holds a site's blocks, guesses about it are not needed.
  const Report::HolderPath* guessed_path_of(std::size_t index) const {
    const Site& site = report_.sites[index];
    return site.holder_path && !site.holder_type ? &*site.holder_path : nullptr;
  }

  // A root, and the sizes of the first blocks on the way from it, each cut off at `largest`.
  using Way = std::tuple<RootKind, std::optional<std::string>, std::optional<int>,
                         std::vector<std::uint64_t>>;
  static Way way_of(const Report::HolderPath& path, std::size_t steps,
                    std::uint64_t largest = UINT64_MAX) {
    std::vector<std::uint64_t> sizes;
    for (const Report::HolderPath::Step& step : std::span(path.steps).first(steps))
      sizes.push_back(std::min(step.size, largest));
    return {path.root, path.variable, path.thread, std::move(sizes)};
  }

  // The way to one site's blocks leads through those of another.
  void join_nested() {
    // Large blocks are all alike here, since a hash table that is being resized has two arrays.
    constexpr std::uint64_t large = 2048;
    std::map<Way, std::size_t> ending_at;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      if (const auto* const path = guessed_path_of(index))
        ending_at.emplace(way_of(*path, path->steps.size(), large), index);
    }
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const auto* const path = guessed_path_of(index);
      for (std::size_t steps = 1;
           path != nullptr && steps < std::min(path->steps.size(), longest_way); ++steps) {
        const auto holder = ending_at.find(way_of(*path, steps, large));
        if (holder == ending_at.end()) continue;
        join(index, holder->second);
        ++sites_held_[holder->second];
      }
    }
  }

  // The parts of one record: made close together, and held by one global. Other roots hold many
  // things, so there the first two blocks, an object and its container, have to agree as well.
  void join_by_holder() {
    constexpr std::size_t closeness = 2;
    std::map<std::pair<Way, std::uint32_t>, std::size_t> first_with;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Site& site = report_.sites[index];
      if (guessed_path_of(index) == nullptr) continue;
      const std::size_t steps = site.holder_path->variable ? 0 : 2;
      if (site.holder_path->steps.size() < steps) continue;
      const Way way = way_of(*site.holder_path, steps);
      const std::span<const std::uint32_t> frames = from_blame(site);
      for (const std::uint32_t function :
           functions_in(frames.first(std::min(frames.size(), closeness))))
        join(index, first_with.try_emplace({way, function}, index).first->second);
    }
  }

  // The scan cannot always say what holds a site's blocks: that may be a lost block which was not
  // sampled, or any block in a heap that was not walked.
  static bool has_unknown_holder(const Site& site) {
    if (site.verdict == Verdict::lost)
      return site.indirectly_lost_bytes > site.lost_bytes.value_or(0) / 4;
    return site.holder_path && site.holder_path->root == RootKind::other;
  }

  // Such blocks belong with those of a function that they are made under, at a like pace.
  void join_parts() {
    constexpr std::uint64_t most_parts = 8;
    std::map<std::pair<Verdict, std::uint32_t>, std::size_t> made_in;
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Site& site = report_.sites[index];
      const std::span<const std::uint32_t> frames = from_blame(site);
      if (frames.size() > 1 && !starts_thread(frames, 0))
        made_in.emplace(std::pair(site.verdict, ids_.function[frames[0]]), index);
    }
    for (std::size_t index = 0; index < leaders_.size(); ++index) {
      const Site& site = report_.sites[index];
      if (!has_unknown_holder(site)) continue;
      for (const std::uint32_t function : functions_in(from_blame(site))) {
        const auto whole = made_in.find({site.verdict, function});
        if (whole == made_in.end()) continue;
        const auto [fewer, more] =
            std::minmax(site.live_blocks, report_.sites[whole->second].live_blocks);
        if (more / most_parts <= fewer) join(index, whole->second);
      }
    }
  }

  bool starts_thread(std::span<const std::uint32_t> frames, std::size_t depth) const {
    return frame(frames[depth]).function == "main" || is_in_runtime(frame(frames[depth + 1]));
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
      if (report_.sites[site].held_by_python) continue;
      const std::span<const std::uint32_t> frames = from_blame(report_.sites[site]);
      for (std::size_t depth = 0; depth + 1 < frames.size(); ++depth) {
        if (starts_thread(frames, depth)) break;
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

  std::size_t sites_held_by(std::size_t site) const {
    const auto found = sites_held_.find(site);
    return found != sites_held_.end() ? found->second : 0;
  }

  // Whether a tiny site is seen to grow is a matter of chance, so unless it has a line to offer it
  // does not move the blame.
  bool is_trifle(std::size_t index, std::size_t largest) const {
    const Site& site = report_.sites[index];
    return !site.stack.empty() && !frame(from_blame(site).front()).line &&
           site.live_bytes < report_.sites[largest].live_bytes / 100;
  }

  // The line that fills the container is the one to change, wherever its entries were made.
  void lead_with_holder(std::span<std::size_t> sites) const {
    // In a cycle, each holds the others.
    if (report_.sites[sites.front()].uncollected) return;
    const auto lead = std::ranges::max_element(sites, {}, [&](std::size_t site) {
      const Site& each = report_.sites[site];
      const bool is_in_library =
          each.held_by_python && !each.stack.empty() &&
          (!has_python_frames(report_, each) || is_from_python_library(frame(from_blame(each)[0])));
      return std::tuple(!each.stack.empty(), !each.recycled, !is_in_library,
                        ~each.holder_depth.value_or(UINT32_MAX), sites_held_by(site));
    });
    std::rotate(sites.begin(), lead, lead + 1);
  }

  // Some of a container's entries may have been made far from it, so there most sites are enough.
  void blame_shared_caller(std::span<const std::size_t> sites) {
    // Python's objects come from all over a program, and free lists mix up their stacks.
    if (report_.sites[sites.front()].held_by_python) return;
    std::map<std::uint32_t, std::size_t> sites_under;
    std::size_t with_stacks = 0;
    for (const std::size_t site : sites) {
      with_stacks += report_.sites[site].stack.empty() ? 0 : 1;
      for (const std::uint32_t function : functions_in(from_blame(report_.sites[site])))
        ++sites_under[function];
    }
    const bool leads_with_holder =
        sites_held_by(sites.front()) > 0 || report_.sites[sites.front()].holder_depth;
    const std::size_t needed = leads_with_holder ? with_stacks / 2 + 1 : with_stacks;
    for (const std::size_t index : sites) {
      Site& site = report_.sites[index];
      const std::span<const std::uint32_t> frames = from_blame(site);
      const bool is_under_python = has_python_frames(report_, site);
      const auto shared = std::ranges::find_if(frames, [&](std::uint32_t each) {
        return sites_under[ids_.function[each]] >= needed &&
               can_take_blame(site, frame(each), is_under_python);
      });
      if (shared != frames.end()) *site.blamed_frame += shared - frames.begin();
    }
  }

  static constexpr std::size_t longest_way = 16;

  Report& report_;
  const FrameIds ids_;
  std::map<std::uint32_t, long> balance_;  // By function: leaking sites under it, less others.
  // By library: the functions of it that the program calls.
  std::map<std::optional<std::string>, std::set<std::uint32_t>> entries_;
  std::map<std::size_t, std::size_t> sites_held_;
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
  const bool is_finished = report.is_finished_run();
  std::ranges::stable_sort(report.sites, std::greater(),
                           [&](const Site& site) { return suspicion(site, is_finished); });
  std::multimap<double, Report::Finding, std::greater<>> by_weight;
  for (std::vector<std::size_t>& sites : Grouper(report).group()) {
    Report::Finding finding{.verdict = report.sites[sites.front()].verdict};
    name_after(finding, report, report.sites[sites.front()]);
    finding.library_call = library_call_of(report, report.sites[sites.front()]);
    double weight = 0;
    double resident_growth = 0;
    std::set<std::uint32_t> processes;
    for (const std::size_t index : sites) {
      const Site& site = report.sites[index];
      finding.live_bytes += site.live_bytes;
      finding.growth_bytes_per_second += site.growth_bytes_per_second;
      resident_growth += site.resident_growth();
      if (!finding.holder) finding.holder = site.holder;
      if (!finding.cycle) finding.cycle = site.cycle;
      weight += weight_of(site, is_finished);
      if (site.leaks_in) {
        processes.insert(site.leaks_in->begin(), site.leaks_in->end());
      } else {
        processes.insert(site.process.value_or(site.pid));
      }
    }
    if (report.processes.size() > 1) finding.processes = processes.size();
    finding.resident_growth_bytes_per_second = rounded(resident_growth, 1000);
    finding.sites = std::move(sites);
    by_weight.emplace(weight, std::move(finding));
  }
  report.findings.clear();
  for (auto& [weight, finding] : by_weight) report.findings.push_back(std::move(finding));
}

}  // namespace heapspy
