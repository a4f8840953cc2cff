#include "analysis/python_sites.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "report/frames.h"

namespace heapspy {
namespace {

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
  if (holder.is_python || holder.is_internal) return holder.is_internal && !holder.is_garbage;
  const std::optional<HoldingPath>& path = observed.scan.value().sites[site].held_by;
  return holder.is_recycled || (path && is_in_interpreter(observed, path->address));
}

// Whether a site's blocks go round through a free list. Some of those are in use at any moment, and
// seem to be kept by whatever has them then. A leak empties the list, so nearly all of its samples
// are in use. They have to outnumber the spare ones by two standard deviations of an even split.
bool circulates(std::uint64_t spare_samples, std::uint64_t samples) {
  const double lead = static_cast<double>(samples) - 2 * static_cast<double>(spare_samples);
  return spare_samples > 0 && lead < 2 * std::sqrt(static_cast<double>(samples));
}

}  // namespace

bool has_python(const Observations& observed) {
  return std::ranges::count(observed.modules, RuntimeKind::python, &KnownModule::runtime) > 0;
}

std::vector<OwnerKind> find_python_owners(const Observations& observed) {
  std::vector<OwnerKind> kinds(observed.ledger.sites().size(), OwnerKind::line);
  if (!observed.scan || !has_python(observed)) return kinds;
  for (std::uint32_t index = 0; index < observed.scan->sites.size(); ++index) {
    const SiteFate& fate = observed.scan->sites[index];
    const auto holder = observed.holdings.sites.find(index);
    const bool is_garbage = fate.uncollected_bytes > fate.checked_bytes / 2 ||
                            (holder != observed.holdings.sites.end() && holder->second.is_garbage);
    const bool is_small = fate.checked_bytes < most_cached_by_python;
    const std::uint64_t samples = observed.ledger.sites()[index].live.samples;
    // A collection during the scan takes the cycles away. One block may only have been resized.
    const double done_with = fate.spare_bytes + (is_small && samples > 1 ? fate.freed_bytes : 0);
    const bool is_cached =
        is_small && (circulates(fate.spare_samples, samples) || is_interpreters(observed, index));
    if (is_garbage) {
      kinds[index] = OwnerKind::garbage;
    } else if (is_cached || done_with > fate.checked_bytes / 2) {
      kinds[index] = OwnerKind::interpreter;
    }
  }
  return kinds;
}

void mark_recycled_sites(const Observations& observed, Report& report) {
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
