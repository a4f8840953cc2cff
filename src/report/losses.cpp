#include "report/losses.h"

#include <map>

namespace heapspy {

Losses& Losses::operator+=(const Losses& other) {
  bytes += other.bytes;
  blocks += other.blocks;
  suppressed_bytes += other.suppressed_bytes;
  suppressed_blocks += other.suppressed_blocks;
  lack_sites |= other.lack_sites;
  return *this;
}

Losses losses_of(const Report::Site& site) {
  if (site.verdict != Verdict::lost) return {};
  const std::uint64_t bytes = site.lost_bytes.value_or(site.live_bytes);
  const std::uint64_t blocks = site.lost_blocks.value_or(site.live_blocks);
  return site.suppressed ? Losses{.suppressed_bytes = bytes, .suppressed_blocks = blocks}
                         : Losses{.bytes = bytes, .blocks = blocks};
}

Losses losses_of(const Report& report, const Report::Finding& finding) {
  Losses losses;
  for (const std::size_t site : finding.sites) losses += losses_of(report.sites[site]);
  return losses;
}

std::vector<Losses> losses_by_process(const Report& report) {
  std::vector<Losses> all(report.processes.size());
  std::vector<bool> is_added_up(all.size());
  std::vector<bool> has_others(all.size());  // Its sites have other processes' blocks too.
  std::map<int, std::uint32_t> watched;
  for (std::uint32_t index = 0; index < all.size(); ++index) {
    if (report.processes[index].kind == ProcessKind::watched)
      watched.emplace(report.processes[index].pid, index);
  }
  for (const Report::Site& site : report.sites) {
    const std::uint32_t index = site.process.value_or(watched[site.pid]);
    if (index < all.size()) all[index] += losses_of(site);
    for (const std::uint32_t other : site.leaks_in.value_or(std::vector<std::uint32_t>())) {
      if (other < all.size() && index < all.size() && other != index)
        is_added_up[other] = has_others[index] = true;
    }
  }
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Report::Process& process = report.processes[index];
    // The scan's totals know nothing of rules or ages.
    const bool goes_by_scan = process.kind == ProcessKind::scanned ||
                              (process.is_finished() && all[index].suppressed_blocks == 0 &&
                               !is_added_up[index] && !report.watch.min_age_seconds);
    if (process.scan && has_others[index] && process.scan->lost_blocks < all[index].blocks)
      continue;
    if (process.scan && goes_by_scan &&
        (process.kind == ProcessKind::scanned || process.scan->lost_blocks != all[index].blocks)) {
      all[index] = {.bytes = process.scan->lost_bytes,
                    .blocks = process.scan->lost_blocks,
                    .lack_sites = process.scan->lost_blocks > 2 * all[index].blocks};
    }
  }
  return all;
}

Losses total_losses(const Report& report) {
  Losses total;
  for (const Losses& part : losses_by_process(report)) total += part;
  return total;
}

}  // namespace heapspy
