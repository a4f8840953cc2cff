#include "analysis/findings.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <vector>

#include "analysis/finding_drop.h"
#include "analysis/rounding.h"
#include "analysis/same_bug.h"
#include "report/frames.h"
#include "report/losses.h"

namespace heapspy {
namespace {

// Memory that is known to be lost counts tenfold. At the end of a run, it is all that counts.
double importance_of(const Report::Site& site, bool is_finished) {
  if (is_finished) return static_cast<double>(losses_of(site).bytes);
  return site.resident_growth() * (site.verdict == Verdict::lost ? 10 : 1);
}

auto suspicion(const Report::Site& site, bool is_finished) {
  const bool leaks = is_leak(site.verdict);
  const auto suspect = static_cast<double>(site.suspect_bytes.value_or(site.live_bytes));
  return std::tuple(leaks && !site.suppressed, leaks, site.verdict != Verdict::transient,
                    leaks ? importance_of(site, is_finished) : suspect * site.resident_share(),
                    site.live_bytes, site.allocated_bytes);
}

// Those that are not in `order` are dropped. There may be too many for a second list.
void reorder_sites(Report& report, const std::vector<std::size_t>& order) {
  std::vector<std::size_t> place_of(report.sites.size(), SIZE_MAX);
  for (std::size_t place = 0; place < order.size(); ++place) place_of[order[place]] = place;
  for (Report::Finding& finding : report.findings) {
    for (std::size_t& site : finding.sites) site = place_of[site] != SIZE_MAX ? place_of[site] : 0;
  }
  for (std::size_t index = 0; index < place_of.size(); ++index) {
    while (place_of[index] != index && place_of[index] != SIZE_MAX) {
      std::swap(report.sites[index], report.sites[place_of[index]]);
      std::swap(place_of[index], place_of[place_of[index]]);
    }
  }
  report.sites.resize(order.size());
}

// After the blamed frame or, if that has no name, the nearest caller with one.
void name_after(Report::Finding& finding, const Report& report, const Report::Site& site) {
  for (std::size_t depth = blamed_frame(report, site); depth < site.stack.size(); ++depth) {
    const Report::Frame& frame = report.frames[site.stack[depth]];
    if ((!frame.function && !frame.language) ||
        (depth != blamed_frame(report, site) && is_in_system(frame)))
      continue;
    finding.function = frame.function;
    finding.file = frame.file;
    finding.line = frame.line;
    return;
  }
}

Report::Finding add_up(const Report& report, std::vector<std::size_t> sites) {
  std::sort(sites.begin() + 1, sites.end());
  const Report::Site& first = report.sites[sites.front()];
  Report::Finding finding{.verdict = first.verdict,
                          .library_call = library_call_of(report, first),
                          .reason = first.reason};
  name_after(finding, report, first);
  const auto typed = std::ranges::min(sites, {}, [&](std::size_t index) {
    return std::pair(!report.sites[index].type, report.sites[index].holder_depth.value_or(0));
  });
  finding.type = first.type ? first.type : report.sites[typed].type;
  double resident_growth = 0;
  std::set<std::uint32_t> processes;
  for (const std::size_t index : sites) {
    const Report::Site& site = report.sites[index];
    finding.live_bytes += site.live_bytes;
    finding.growth_bytes_per_second += site.growth_bytes_per_second;
    resident_growth += site.resident_growth();
    if (!finding.holder) finding.holder = site.holder;
    if (!finding.cycle) finding.cycle = site.cycle;
    if (site.leaks_in) {
      processes.insert(site.leaks_in->begin(), site.leaks_in->end());
    } else {
      processes.insert(site.process.value_or(site.pid));
    }
  }
  if (report.processes.size() > 1) finding.processes = processes.size();
  finding.resident_growth_bytes_per_second = rounded(resident_growth, 1000);
  finding.sites = std::move(sites);
  finding.dropped = drop_of(report, finding);
  return finding;
}

}  // namespace

void rank(Report& report) {
  const bool is_finished = report.is_finished_run();
  std::vector<std::size_t> order(report.sites.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<decltype(suspicion({}, false))> suspicions;
  suspicions.reserve(order.size());
  for (const Report::Site& site : report.sites) suspicions.push_back(suspicion(site, is_finished));
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t site) { return suspicions[site]; });
  reorder_sites(report, order);
  const auto sort_findings = [&] {
    std::multimap<std::pair<double, std::size_t>, Report::Finding> sorted;
    for (Report::Finding& finding : report.findings) {
      std::erase_if(finding.sites, [&](std::size_t site) { return report.sites[site].suppressed; });
      double importance = 0;
      for (const std::size_t site : finding.sites)
        importance += importance_of(report.sites[site], is_finished);
      if (!finding.sites.empty())
        sorted.emplace(std::pair(-importance, std::ranges::min(finding.sites)), std::move(finding));
    }
    report.findings.clear();
    for (auto& [importance, finding] : sorted) report.findings.push_back(std::move(finding));
  };
  sort_findings();
  join_findings(report);
  for (Report::Finding& finding : report.findings) finding = add_up(report, finding.sites);
  sort_findings();
}

void drop_sites(Report& report, const std::function<bool(std::size_t)>& is_unwanted) {
  std::vector<std::size_t> order;
  for (std::size_t index = 0; index < report.sites.size(); ++index) {
    if (is_leak(report.sites[index].verdict) || !is_unwanted(index)) order.push_back(index);
  }
  reorder_sites(report, order);
}

}  // namespace heapspy
