#include "analysis/python_sites.h"

#include <algorithm>
#include <map>

#include "report/python_frames.h"

namespace heapspy {
namespace {

// The interpreter's cache of attribute names can hold this much, and a stale pointer on a free
// list can make as much look held. No name leads to either.
constexpr double most_cached = 512 << 10;

bool is_in_interpreter(const Observations& observed, Address address) {
  return std::ranges::any_of(observed.modules, [&](const KnownModule& module) {
    return module.runtime == RuntimeKind::python && is_stock_python(module.path) &&
           std::ranges::any_of(module.segments,
                               [&](AddressRange segment) { return segment.contains(address); });
  });
}

// Whether only the interpreter holds a site's blocks, and no name of the program's.
bool is_interpreters(const Observations& observed, std::uint32_t site) {
  const auto found = observed.holdings.sites.find(site);
  if (found == observed.holdings.sites.end()) return false;
  const SiteHolder& holder = found->second;
  if (holder.is_python || holder.is_internal) return holder.is_internal;
  const std::optional<HoldingPath>& path = observed.scan->sites[site].held_by;
  return holder.is_recycled || (path && is_in_interpreter(observed, path->address));
}

}  // namespace

// It makes a full collection when its oldest objects have grown by a quarter.
bool collector_keeps_up(const ScanResult& scan) {
  constexpr std::uint64_t little = 4 << 20;
  const auto garbage =
      std::ranges::find(scan.notices, NoticeKind::uncollected_cycles, &Notice::kind);
  return garbage == scan.notices.end() ||
         garbage->bytes < std::max(little, scan.census.in_use_bytes / 3);
}

std::vector<double> find_python_garbage(const Observations& observed) {
  std::vector<double> garbage;
  if (!observed.scan) return garbage;
  const bool keeps_up = collector_keeps_up(*observed.scan);
  const bool is_python =
      std::ranges::count(observed.modules, RuntimeKind::python, &KnownModule::runtime) > 0;
  for (std::uint32_t index = 0; index < observed.scan->sites.size(); ++index) {
    const SiteFate& fate = observed.scan->sites[index];
    const bool is_small = fate.checked_bytes < most_cached;
    const std::uint64_t samples =
        index < observed.ledger.sites().size() ? observed.ledger.sites()[index].live.samples : 0;
    // A heavy sample may be off its free list for a moment.
    const bool is_spare = fate.spare_samples > samples * 3 / 4;
    if (is_small && (is_spare || (keeps_up && is_interpreters(observed, index)))) {
      garbage.push_back(fate.checked_bytes - fate.lost_bytes);
      continue;
    }
    double bytes = fate.spare_bytes;
    if (keeps_up) bytes += fate.uncollected_bytes;
    // A collection during the scan takes the cycles away. One block may only have been resized.
    if (is_python && is_small && samples > 1) bytes += fate.freed_bytes;
    garbage.push_back(bytes);
  }
  return garbage;
}

void mark_python_sites(const Observations& observed, Report& report) {
  for (std::size_t index = 0; observed.scan && index < observed.scan->sites.size(); ++index) {
    if (mostly_awaits_collector(observed.scan->sites[index]))
      report.sites[index].uncollected = true;
  }
  const bool sees_reuse =
      std::ranges::count(observed.notices, NoticeKind::reuse_unseen, &Notice::kind) == 0;
  std::map<std::uint32_t, std::uint32_t> approximations;
  for (const auto& [index, holder] : observed.holdings.sites) {
    // A dict's table is no object, so the reference tracer is not told of it.
    if (!holder.is_recycled || (sees_reuse && !holder.is_dict_keys) || index >= report.sites.size())
      continue;
    report.sites[index].recycled = true;
    for (std::uint32_t& frame : report.sites[index].stack) {
      if (!is_python(report.frames[frame])) continue;
      const auto [copy, is_new] = approximations.try_emplace(frame, report.frames.size());
      if (is_new)
        report.frames.emplace_back(Report::Frame(report.frames[frame])).approximate = true;
      frame = copy->second;
    }
  }
}

bool reuse_matters(const Report& report) {
  return std::ranges::any_of(report.findings, [&](const Report::Finding& finding) {
    const Report::Site& site = report.sites[finding.sites.front()];
    return site.recycled || (finding.verdict == Verdict::growing && !finding.holder &&
                             has_python_frames(report, site));
  });
}

}  // namespace heapspy
