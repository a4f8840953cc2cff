#include "analysis/diff.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "analysis/merge.h"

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
    return !report.processes.empty() && report.processes.front().end == WatchEnd::exited;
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

  std::vector<std::optional<std::size_t>> earlier_finding(newer.sites.size());
  for (std::size_t index = 0; index < newer.sites.size(); ++index) {
    const auto old = old_site_of.find(numbers[index]);
    if (old == old_site_of.end()) continue;
    const Report::Site& site = older.sites[old->second];
    newer.sites[index].before = {site.verdict, site.live_bytes, site.growth_bytes_per_second};
    if (old_finding_of.contains(old->second)) earlier_finding[index] = old_finding_of[old->second];
  }

  // A known bug is not new for being reached by one more stack.
  std::set<std::size_t> still_there;
  for (Report::Finding& finding : newer.findings) {
    std::set<std::size_t> earlier;
    for (const std::size_t site : finding.sites) {
      if (earlier_finding[site]) earlier.insert(*earlier_finding[site]);
    }
    finding.change = Change::appeared;
    if (earlier.empty()) continue;
    const Report::Finding& main = older.findings[*earlier.begin()];
    Report::Before& before = finding.before.emplace(Report::Before{main.verdict});
    for (const std::size_t index : earlier) {
      before.live_bytes += older.findings[index].live_bytes;
      before.growth_bytes_per_second += older.findings[index].growth_bytes_per_second;
    }
    const double uncertainty = std::hypot(uncertainty_of(older.sites[main.sites.front()]),
                                          uncertainty_of(newer.sites[finding.sites.front()]));
    finding.change = change_between(before, finding, comparison.by_bytes, uncertainty);
    still_there.insert(earlier.begin(), earlier.end());
  }
  std::ranges::stable_sort(newer.findings, {}, &Report::Finding::change);

  for (std::size_t index = 0; index < older.findings.size(); ++index) {
    if (still_there.contains(index)) continue;
    Report::Finding& fixed = comparison.fixed.emplace_back(std::move(older.findings[index]));
    fixed.change = Change::fixed;
    fixed.sites.clear();
  }
  newer.comparison = std::move(comparison);
  return newer;
}

bool fails_on_leak(const Report& report) {
  if (report.comparison) {
    return std::ranges::any_of(report.findings, [](const Report::Finding& finding) {
      return finding.change.value_or(Change::appeared) <= Change::worse;
    });
  }
  if (report.is_only_a_scan()) {
    return std::ranges::any_of(report.processes, [](const Report::Process& process) {
      return process.scan && process.scan->lost_bytes > 0;
    });
  }
  return std::ranges::any_of(report.sites, [](const Report::Site& site) {
    return is_leak(site.verdict) && !site.suppressed;
  });
}

}  // namespace heapspy
