#include "report/losses.h"

namespace heapspy {

Losses& Losses::operator+=(const Losses& other) {
  bytes += other.bytes;
  blocks += other.blocks;
  suppressed_bytes += other.suppressed_bytes;
  suppressed_blocks += other.suppressed_blocks;
  bytes_without_sites += other.bytes_without_sites;
  blocks_without_sites += other.blocks_without_sites;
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

Losses total_losses(const Report& report) {
  Losses total;
  for (const Report::Process& process : report.processes) total += process.balance.losses;
  return total;
}

}  // namespace heapspy
