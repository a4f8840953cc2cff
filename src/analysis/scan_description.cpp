#include "analysis/scan_description.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/holder_description.h"
#include "analysis/lost_totals.h"
#include "analysis/rounding.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

std::optional<std::string> name_of_type(const BlockType& type, FrameNamer& namer) {
  return type.name.empty() ? namer.name_type(type) : type.name;
}

Report::HolderPath name_path(const HoldingPath& path, FrameNamer& namer) {
  Report::HolderPath named{std::min(path.root, RootKind::other)};
  if (named.root == RootKind::global) named.variable = namer.name_variable(path.address);
  if (named.root == RootKind::other) named.address = path.address.value();
  if (raw(path.thread) > 0) named.thread = raw(path.thread);
  for (const HoldingPath::Step& step : path.steps)
    named.steps.push_back({name_of_type(step.type, namer), step.size, step.chain});
  return named;
}

void add_path(const HoldingPath& path, const SiteHolder& holder, FrameNamer& namer,
              Report::Site& site) {
  // The shortest way to a block may be through a stale pointer, or an interpreter's own.
  const bool is_misleading =
      holder.is_typed && !holder.variable.empty() &&
      (holder.is_python || std::min(path.root, RootKind::other) != holder.root);
  site.holder_path =
      is_misleading ? Report::HolderPath{holder.root, holder.variable} : name_path(path, namer);
  site.held_by = holder_words(*site.holder_path);
}

// Had they been among these allocations, that many blocks might all have gone without a sample.
// Where 4 samples are to be expected, chance gives none in 1 watch of 50.
bool could_escape_sampling(const Tally& allocated, std::uint64_t blocks) {
  const auto samples = static_cast<double>(allocated.samples);
  const auto wanted = static_cast<double>(blocks);
  return wanted <= allocated.blocks - samples && wanted * samples / allocated.blocks <= 4;
}

std::optional<std::uint64_t> if_any(double amount) {
  return whole(amount) > 0 ? std::optional(whole(amount)) : std::nullopt;
}

}  // namespace

void add_fates(const Observations& observed, FrameNamer& namer, Evidence& evidence) {
  if (!observed.scan) return;
  const ScanResult& scan = *observed.scan;
  std::vector<Report::Site>& sites = evidence.report.sites;
  for (std::uint32_t index = 0; index < scan.sites.size(); ++index) {
    const SiteFate& fate = scan.sites[index];
    Report::Site& site = sites[index];
    if (fate.checked_bytes > 0) {
      site.lost_bytes = std::min(whole(fate.lost_bytes), site.live_bytes);
      site.lost_blocks = whole(fate.lost_blocks);
    }
    site.indirectly_lost_bytes = if_any(fate.indirectly_lost_bytes);
    // A forked process's parent answers for those.
    if (!observed.config.is_forked) {
      site.older_lost_bytes = if_any(fate.older_lost_bytes);
      site.older_lost_blocks = if_any(fate.older_lost_blocks);
    }
    site.pinned_bytes = if_any(fate.pinned_bytes);
    if (fate.held_by && evidence.owners[evidence.sites[index].owner].kind != OwnerKind::lost) {
      const auto holder = observed.holdings.sites.find(index);
      add_path(*fate.held_by,
               holder != observed.holdings.sites.end() ? holder->second : SiteHolder(), namer,
               site);
    }
    if (fate.lost_through && *fate.lost_through != index) {
      site.structure = sites[*fate.lost_through].structure =
          sites[*fate.lost_through].structure.value_or(*fate.lost_through);
    }
  }
  for (Report::Site& site : std::span(sites).subspan(observed.ledger.sites().size())) {
    const auto place = std::ranges::find(scan.occupants, Address(site.older_address.value_or(0)),
                                         &Occupant::address);
    if (place == scan.occupants.end() || !place->held_by) continue;
    const std::size_t index = place - scan.occupants.begin();
    const std::vector<SiteHolder>& holders = observed.holdings.places;
    add_path(*place->held_by, index < holders.size() ? holders[index] : SiteHolder(), namer, site);
  }
}

std::optional<Report::Scan> describe_scan(const Observations& observed, FrameNamer& namer) {
  if (!observed.scan) return std::nullopt;
  const ScanResult& result = *observed.scan;
  Report::Scan scan{.lost_bytes = result.lost_bytes,
                    .lost_blocks = result.lost_blocks,
                    .in_use_bytes = result.census.in_use_bytes,
                    .allocator_free_bytes = result.census.free_bytes,
                    .whole_heap = result.is_complete,
                    .indirectly_lost_bytes = result.indirectly_lost_bytes,
                    .in_use_blocks = result.census.in_use_blocks,
                    .stopped = result.was_stopped,
                    .unchecked_bytes = result.unchecked_bytes,
                    .unchecked_blocks = result.unchecked_blocks};
  auto& groups = scan.lost_groups.emplace();
  for (const LostGroup& group : result.lost_groups) {
    groups.push_back(
        {group.size, name_of_type(group.type, namer), group.blocks, group.indirect_blocks});
    if (!group.sample.empty())
      groups.back().contents = fmt::format("{:02x}", fmt::join(group.sample, ""));
  }
  add_holdings(observed.holdings, scan);
  scan.proportional_bytes = own_part(scan.in_use_bytes, result.others_bytes);
  // Under `run`, a child's losses are only those since the fork.
  if (!observed.config.is_from_start)
    scan.proportional_lost_bytes = own_part(scan.lost_bytes, result.others_lost_bytes);
  if (*scan.whole_heap) return scan;
  if (result.sites.empty() && (!result.has_walker || result.census.in_use_blocks == 0))
    return std::nullopt;
  SiteFate sampled;
  for (const SiteFate& fate : result.sites) {
    sampled.checked_bytes += fate.checked_bytes;
    sampled.lost_bytes += fate.lost_bytes;
    sampled.lost_blocks += fate.lost_blocks;
  }
  scan.lost_bytes = std::max(scan.lost_bytes, whole(sampled.lost_bytes));
  scan.lost_blocks = std::max(scan.lost_blocks, whole(sampled.lost_blocks));
  scan.in_use_bytes = std::max(scan.in_use_bytes, whole(sampled.checked_bytes));
  return scan;
}

std::optional<Notice> find_unsampled_in_fork(const Observations& observed) {
  if (!observed.scan) return std::nullopt;
  Notice notice{NoticeKind::unsampled_in_fork};
  // A runtime's allocator serves its objects, and the scan knows those by their types.
  const auto makes_objects = [&](const Ledger::Site& site) {
    const KnownModule* const module =
        observed.module(observed.stacks.nodes.at(raw(site.stack)).module);
    return module != nullptr && module->runtime;
  };
  for (const LostGroup& group : observed.scan->lost_groups) {
    const auto may_have_made = [&](const Ledger::Site& site) {
      const double largest = most_usable_bytes(static_cast<double>(site.largest), 1);
      return !site.is_mapping && could_escape_sampling(site.allocated, group.blocks) &&
             site.smallest <= group.size && static_cast<double>(group.size) <= largest &&
             (!group.type.name.empty() || !makes_objects(site));
    };
    if (std::ranges::none_of(observed.ledger.sites(), may_have_made)) continue;
    notice.count += group.blocks;
    notice.bytes += group.blocks * group.size;
  }
  const bool has_own_losses = std::ranges::any_of(
      observed.scan->sites, [](const SiteFate& fate) { return fate.lost_blocks > 0; });
  return notice.count > 0 && !has_own_losses ? std::optional(notice) : std::nullopt;
}

void add_limits_of_scan(const Observations& observed, std::vector<Notice>& notices) {
  using enum NoticeKind;
  const std::optional<ScanResult>& scan = observed.scan;
  if (observed.scan_obstacle)
    notices.push_back({.kind = scan ? stale_scan : no_scan,
                       .cause = *observed.scan_obstacle,
                       .obstacle = observed.scan_obstacle_kind,
                       .seconds = observed.scanned_at.count()});
  const bool has_refused = scan && !scan->refused_allocator.empty();
  if (has_refused) notices.push_back({heap_not_found, scan->refused_allocator});
  if (scan && !scan->is_complete && !has_refused)
    notices.push_back({!scan->has_walker ? no_heap_walker
                       : scan->is_glibc  ? heap_partly_walked
                                         : heap_not_found,
                       observed.allocator});
  if (scan) std::ranges::copy(scan->notices, std::back_inserter(notices));
  std::ranges::copy(observed.holdings.notices, std::back_inserter(notices));
  if (scan && scan->is_heap_low) notices.push_back({low_heap});
  if (scan && scan->unchecked_blocks > 0)
    notices.push_back({.kind = unchecked_blocks,
                       .count = scan->unchecked_blocks,
                       .bytes = scan->unchecked_bytes});
}

}  // namespace heapspy
