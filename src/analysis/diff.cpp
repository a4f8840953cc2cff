#include "analysis/diff.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/holder_description.h"
#include "analysis/loss_comparison.h"
#include "analysis/merge.h"
#include "analysis/peak_comparison.h"
#include "base/secrets.h"
#include "base/text.h"
#include "report/frames.h"

namespace heapspy {
namespace {

// Two watches of one leak, each within a fifth of the truth, differ by up to 1.2 / 0.8.
constexpr double notable_ratio = 1.5;

Report with_equal_sites_added_up(Report report) {
  auto suppressions = std::move(report.suppressions);
  Merger merger(Merger::Sites::added_up);
  merger.add(std::move(report));
  Report result = std::move(merger).finish();
  result.suppressions = std::move(suppressions);
  return result;
}

// A rate says little about a program that ran to its end, or about a moment's watch.
bool is_judged_by_bytes(const Report& older, const Report& newer) {
  const auto ran_to_end = [](const Report& report) {
    return report.is_finished_run() ||
           (!report.processes.empty() && report.processes.front().end == WatchEnd::exited);
  };
  return std::min(older.watch.seconds, newer.watch.seconds) < 1 ||
         (ran_to_end(older) && ran_to_end(newer));
}

// How far the site's figures could be off, as a share.
double uncertainty_of(const Report::Site& site) {
  return site.live_bytes == 0
             ? 0
             : static_cast<double>(site.live_bytes_high -
                                   std::min(site.live_bytes_low, site.live_bytes_high)) /
                   2 / static_cast<double>(site.live_bytes);
}

Change change_between(const Report::Before& before, const Report::Finding& now, bool by_bytes,
                      double uncertainty) {
  const double old_amount =
      by_bytes ? static_cast<double>(before.live_bytes) : before.growth_bytes_per_second;
  const double amount =
      by_bytes ? static_cast<double>(now.live_bytes) : now.growth_bytes_per_second;
  const double ratio =
      std::max(by_bytes && uncertainty == 0 ? 1.1 : notable_ratio, 1 + uncertainty);
  return amount > old_amount * ratio   ? Change::worse
         : amount * ratio < old_amount ? Change::better
                                       : Change::same;
}

// What the newer report shows of the older one's findings.
class FixChecker {
 public:
  // `successors` has the newer report's site for each of the older one's, where there is one.
  FixChecker(const Report& older, const Report& newer,
             std::map<std::size_t, std::size_t> successors)
      : older_(older), newer_(newer), successors_(std::move(successors)) {
    for (std::size_t index = 0; index < newer.sites.size(); ++index) {
      if (const auto function = function_of(newer, newer.sites[index]))
        sites_in_[*function].push_back(index);
    }
  }

  // Its code ran often enough for the leak to have shown, and did not leak.
  bool shows_fixed(const Report::Finding& finding) const {
    const Report::Site& old = older_.sites[finding.sites.front()];
    std::vector<std::size_t> sites;
    if (const auto same = successors_.find(finding.sites.front()); same != successors_.end()) {
      sites = {same->second};
    } else if (const auto function = function_of(older_, old);
               function && sites_in_.contains(*function)) {
      sites = sites_in_.at(*function);  // A fix may allocate in another way.
    }
    double calls = 0;
    for (const std::size_t site : sites) {
      if (!is_clean(newer_.sites[site], finding.verdict)) return false;
      calls += static_cast<double>(newer_.sites[site].allocated_blocks);
    }
    // If 3 were to be expected, chance gives none in 1 watch of 20.
    const auto leaked =
        static_cast<double>(old.lost_blocks.value_or(0) > 0 ? *old.lost_blocks : old.live_blocks);
    const double share = leaked / std::max(1.0, static_cast<double>(old.allocated_blocks));
    return !sites.empty() && calls * share >= std::min(3.0, leaked / 2);
  }

  bool shares_any_code() const {
    return !successors_.empty() || std::ranges::any_of(older_.sites, [&](const Report::Site& site) {
      const auto function = function_of(older_, site);
      return function && sites_in_.contains(*function);
    });
  }

 private:
  using Function = std::tuple<std::string, std::string, std::string>;

  static std::optional<Function> function_of(const Report& report, const Report::Site& site) {
    if (site.stack.empty()) return std::nullopt;
    const Report::Frame& frame = report.frames[site.stack[blamed_frame(report, site)]];
    if (!frame.function || is_in_system(frame)) return std::nullopt;
    return Function{*frame.function, base_name(frame.file.value_or("")),
                    frame.file ? "" : base_name(frame.module.value_or(""))};
  }

  static bool is_clean(const Report::Site& site, Verdict was) {
    if (is_leak(site.verdict) || site.lost_bytes > 0U || site.unknown_bytes > 0U) return false;
    return site.verdict != Verdict::undecided || site.live_bytes == 0 ||
           (was == Verdict::lost && site.lost_bytes == 0U);
  }

  const Report& older_;
  const Report& newer_;
  std::map<std::size_t, std::size_t> successors_;
  std::map<Function, std::vector<std::size_t>> sites_in_;
};

// A process's title may have a credential in it, which only one of two reports shows.
std::set<std::string> programs_of(const Report& report) {
  std::set<std::string> programs;
  for (const Report::Process& process : report.processes) {
    if (!process.command.empty())
      programs.emplace(base_name(mask_command(process.command).front()));
  }
  return programs;
}

bool share_a_program(const Report& older, const Report& newer) {
  const std::set<std::string> programs = programs_of(older);
  return std::ranges::any_of(programs_of(newer),
                             [&](const auto& name) { return programs.contains(name); });
}

bool is_comparable(const Report& older, const Report& newer, const FixChecker& fixes,
                   const Report::Comparison& comparison) {
  if (newer.is_only_a_scan())
    return comparison.lost_change && older.findings.empty() && share_a_program(older, newer);
  return older.findings.empty() || fixes.shares_any_code() ||
         (newer.is_finished_run() && share_a_program(older, newer));
}

}  // namespace

Report compare(Report older, Report newer) {
  older = with_equal_sites_added_up(std::move(older));
  newer = with_equal_sites_added_up(std::move(newer));
  Report::Comparison comparison{.by_bytes = is_judged_by_bytes(older, newer)};
  SiteMatcher matcher;
  std::map<std::size_t, std::size_t> old_site_of;
  for (const std::size_t number : matcher.match(older))
    old_site_of.emplace(number, old_site_of.size());
  const std::vector<std::size_t> numbers = matcher.match(newer);
  for (const Report::Site& site : older.sites) comparison.live_bytes_before += site.live_bytes;
  std::map<std::size_t, std::size_t> old_finding_of;
  for (std::size_t finding = 0; finding < older.findings.size(); ++finding) {
    for (const std::size_t site : older.findings[finding].sites) old_finding_of[site] = finding;
  }

  std::map<std::size_t, std::size_t> successors;
  std::vector<std::optional<std::size_t>> earlier_finding(newer.sites.size());
  for (std::size_t index = 0; index < newer.sites.size(); ++index) {
    const auto old = old_site_of.find(numbers[index]);
    if (old == old_site_of.end()) continue;
    successors[old->second] = index;
    const Report::Site& site = older.sites[old->second];
    newer.sites[index].before = {site.verdict, site.live_bytes, site.growth_bytes_per_second};
    if (old_finding_of.contains(old->second)) earlier_finding[index] = old_finding_of[old->second];
  }

  // A known bug is not new for being reached by one more stack.
  std::set<std::size_t> still_there;
  const LossComparison losses(older, newer);
  for (Report::Finding& finding : newer.findings) {
    std::set<std::size_t> earlier;
    for (const std::size_t site : finding.sites) {
      if (earlier_finding[site]) earlier.insert(*earlier_finding[site]);
    }
    if (earlier.empty()) {
      finding.change = losses.change_of({}, finding.sites).value_or(Change::appeared);
      continue;
    }
    const Report::Finding& main = older.findings[*earlier.begin()];
    Report::Before& before = finding.before.emplace(Report::Before{main.verdict});
    for (const std::size_t index : earlier) {
      before.live_bytes += older.findings[index].live_bytes;
      before.growth_bytes_per_second += older.findings[index].growth_bytes_per_second;
      before.resident_growth_bytes_per_second =
          before.resident_growth_bytes_per_second.value_or(0) +
          older.findings[index].resident_growth();
    }
    const double uncertainty = std::hypot(uncertainty_of(older.sites[main.sites.front()]),
                                          uncertainty_of(newer.sites[finding.sites.front()]));
    std::vector<std::size_t> earlier_sites;
    for (const std::size_t index : earlier)
      std::ranges::copy(older.findings[index].sites, std::back_inserter(earlier_sites));
    finding.change =
        losses.change_of(earlier_sites, finding.sites)
            .value_or(change_between(before, finding, comparison.by_bytes, uncertainty));
    still_there.insert(earlier.begin(), earlier.end());
  }
  std::ranges::stable_sort(newer.findings, {}, &Report::Finding::change);

  const FixChecker fixes(older, newer, std::move(successors));
  comparison.unknown.emplace();
  for (std::size_t index = 0; index < older.findings.size(); ++index) {
    if (still_there.contains(index)) continue;
    Report::Finding finding = older.findings[index];
    if (fixes.shows_fixed(finding)) finding.change = Change::fixed;
    finding.sites.clear();
    finding.dropped.reset();  // Its frames are the older report's.
    (finding.change ? comparison.fixed : *comparison.unknown).push_back(std::move(finding));
  }

  losses.compare_totals(comparison);
  comparison.comparable = is_comparable(older, newer, fixes, comparison);
  if (newer.is_only_a_scan()) compare_holdings(older, newer, comparison);
  comparison.peak = compare_peaks(older, newer);
  newer.comparison = std::move(comparison);
  return newer;
}

}  // namespace heapspy
