#include "analysis/lost_totals.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "report/losses.h"

namespace heapspy {
namespace {

// The most of a scan's lost blocks that some sites can stand for.
struct Coverage {
  double bytes = 0;
  double blocks = 0;

  void add(const Report::Site& site) {
    if (site.resident_bytes) return;  // A mapping is not among the heap's blocks.
    const auto live = static_cast<double>(std::max<std::uint64_t>(site.live_bytes, 1));
    // Twice the site's 95% interval, so that chance all but never leaves blocks over.
    const double scale =
        1 + 2 * std::max(0.0, static_cast<double>(site.live_bytes_high) / live - 1);
    const auto claim_share = [&](double share) {
      blocks += std::ceil(scale * share * static_cast<double>(site.live_blocks));
      bytes += scale * share * most_usable_bytes(live, static_cast<double>(site.live_blocks));
    };
    if (site.verdict == Verdict::lost || (site.suppressed && site.lost_bytes > 0U)) {
      const auto lost_blocks = static_cast<double>(site.lost_blocks.value_or(site.live_blocks));
      const auto lost_bytes = static_cast<double>(site.lost_bytes.value_or(site.live_bytes));
      blocks += scale * lost_blocks + static_cast<double>(site.older_lost_blocks.value_or(0));
      bytes += scale * most_usable_bytes(lost_bytes, lost_blocks) +
               static_cast<double>(site.older_lost_bytes.value_or(0));
    }
    // The scan's totals include the blocks that are under --min-age. Where a site's older blocks
    // are all held, so are those.
    if (site.suspect_bytes && site.lost_bytes != 0U)
      claim_share(std::max(0.0, 1 - static_cast<double>(*site.suspect_bytes) / live));
  }
};

std::uint64_t unclaimed(std::uint64_t found, double claimed) {
  return claimed < static_cast<double>(found) ? found - static_cast<std::uint64_t>(claimed) : 0;
}

void add_unclaimed(const Report::Process& process, const Report::Scan& scan, const Coverage& claim,
                   Losses& losses) {
  const std::uint64_t bytes = unclaimed(scan.lost_bytes, std::ceil(claim.bytes));
  const std::uint64_t blocks = unclaimed(scan.lost_blocks, std::ceil(claim.blocks));
  if (bytes == 0 && blocks == 0) return;
  if (process.kind == ProcessKind::watched && !process.is_finished() &&
      is_small_loss(bytes, blocks, scan))
    return;
  losses.lack_sites = blocks > losses.blocks;
  losses.bytes += losses.bytes_without_sites = bytes;
  losses.blocks += losses.blocks_without_sites = std::max<std::uint64_t>(blocks, 1);
}

}  // namespace

// Two signs of the three are needed. Many lost blocks come from code that runs again and again,
// unless they are next to nothing both in bytes and beside the heap.
bool is_small_loss(std::uint64_t bytes, std::uint64_t blocks, const Report::Scan& scan) {
  const bool is_few = blocks < 8;
  const bool is_under_a_page = bytes < 4096;
  const bool is_slight = bytes < std::min<std::uint64_t>(64 << 10, scan.in_use_bytes / 1000);
  return is_few ? is_under_a_page || is_slight : is_under_a_page && is_slight;
}

std::vector<Losses> losses_by_process(const Report& report) {
  std::vector<Losses> all(report.processes.size());
  std::vector<bool> is_added_up(all.size());
  std::vector<bool> has_others(all.size());  // Its sites have other processes' blocks too.
  std::vector<Coverage> claims(all.size());
  std::map<int, std::uint32_t> watched;
  for (std::uint32_t index = 0; index < all.size(); ++index) {
    if (report.processes[index].kind == ProcessKind::watched)
      watched.emplace(report.processes[index].pid, index);
  }
  for (const Report::Site& site : report.sites) {
    const std::uint32_t index = site.process.value_or(watched[site.pid]);
    if (index >= all.size()) continue;
    all[index] += losses_of(site);
    claims[index].add(site);
    for (const std::uint32_t other : site.leaks_in.value_or(std::vector<std::uint32_t>())) {
      if (other >= all.size() || other == index) continue;
      is_added_up[other] = has_others[index] = true;
      claims[other].add(site);  // The sum does not say how many of its blocks each has lost.
    }
  }
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Report::Process& process = report.processes[index];
    if (!process.scan) continue;
    const Report::Scan& scan = *process.scan;
    Losses& own = all[index];
    const std::uint64_t sampled = own.blocks;
    // A merge by release 0.1 does not say in which processes a site has lost blocks.
    if (!report.is_migrated || all.size() == 1 || process.kind == ProcessKind::scanned)
      add_unclaimed(process, scan, claims[index], own);
    // The scan's totals are better than estimates, but know nothing of rules or ages.
    const bool goes_by_scan = process.is_finished() && own.suppressed_blocks == 0 &&
                              !is_added_up[index] && !report.watch.min_age_seconds &&
                              (!has_others[index] || scan.lost_blocks > sampled);
    if (goes_by_scan && scan.lost_blocks != sampled) {
      own.bytes = scan.lost_bytes;
      own.blocks = scan.lost_blocks;
      own.lack_sites = scan.lost_blocks > 2 * sampled;
    }
  }
  return all;
}

}  // namespace heapspy
