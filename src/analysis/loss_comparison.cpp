#include "analysis/loss_comparison.h"

#include <algorithm>
#include <cmath>

#include "analysis/rounding.h"
#include "report/losses.h"

namespace heapspy {
namespace {

// A pid is no evidence: in containers, every program has the same one.
bool are_of_same_processes(const Report& older, const Report& newer) {
  return std::ranges::equal(older.processes, newer.processes,
                            [](const Report::Process& one, const Report::Process& other) {
                              return one.instance && one.instance == other.instance;
                            });
}

// A running program leaves stale pointers in its stacks and blocks, and each may hide a lost block
// for a while. Which are hidden is a matter of chance, so a count wavers by about its square root.
// How many are hidden also depends on how busy the program is, by up to a hundredth of them.
double wavering_of(std::uint64_t blocks) {
  const auto count = static_cast<double>(blocks);
  return std::floor(std::sqrt(count) + count / 100);
}

double wavering_bytes_of(const Report::Scan& scan) {
  if (scan.lost_blocks == 0) return 0;
  double bytes = wavering_of(scan.lost_blocks) * static_cast<double>(scan.lost_bytes) /
                 static_cast<double>(scan.lost_blocks);
  // Among small blocks, a few large ones waver by more than the mean size would say.
  for (const Report::LostGroup& group : scan.lost_groups.value_or(std::vector<Report::LostGroup>()))
    bytes = std::max(bytes, wavering_of(group.blocks) * static_cast<double>(group.size));
  return bytes;
}

struct LostAtSites {
  double bytes = 0;
  double blocks = 0;
  bool is_counted = true;   // Rather than estimated.
  bool is_all_lost = true;  // No site is only growing.
};

LostAtSites lost_at(const Report& report, std::span<const std::size_t> sites) {
  LostAtSites lost;
  for (const std::size_t index : sites) {
    const Report::Site& site = report.sites[index];
    lost.bytes += static_cast<double>(losses_of(site).bytes);
    lost.blocks += static_cast<double>(losses_of(site).blocks);
    lost.is_all_lost &= site.verdict == Verdict::lost;
    lost.is_counted &= site.live_bytes_low == site.live_bytes_high;
  }
  return lost;
}

// A scan's totals include what is suppressed or too young, and a forked child's are estimates.
bool are_totals_of_findings(const Report& report) {
  const auto is_estimated = [&](const Report::Process& process) {
    return process.start == ProcessStart::fork && !report.watch.exact && process.scan &&
           process.scan->lost_blocks > 0;
  };
  return total_losses(report).suppressed_blocks == 0 && !report.watch.min_age_seconds &&
         std::ranges::none_of(report.processes, is_estimated);
}

// A run's findings tell all if it has recorded every block.
bool have_totals_to_compare(const Report& older, const Report& newer) {
  return newer.is_only_a_scan() ||
         (newer.is_finished_run() &&
          (total_losses(newer).has_any_without_sites() || !newer.watch.exact) &&
          are_totals_of_findings(older) && are_totals_of_findings(newer));
}

}  // namespace

LossComparison::LossComparison(const Report& older, const Report& newer)
    : older_(older),
      newer_(newer),
      before_(totals_of(older)),
      now_(totals_of(newer)),
      are_runs_(older.is_finished_run() && newer.is_finished_run()),
      is_same_process_(are_of_same_processes(older, newer)),
      by_totals_(have_totals_to_compare(older, newer)),
      older_has_unsampled_(!older.watch.exact && total_losses(older).has_any_without_sites()) {}

std::optional<LossComparison::Totals> LossComparison::totals_of(const Report& report) {
  Totals totals;
  for (const Report::Process& process : report.processes) {
    if (!process.scan && process.end != WatchEnd::exec) return std::nullopt;
    if (!process.scan) continue;
    const Report::Scan& scan = *process.scan;
    totals.lost.bytes += static_cast<double>(scan.lost_bytes);
    totals.lost.blocks += static_cast<double>(scan.lost_blocks);
    totals.unchecked.bytes += static_cast<double>(scan.unchecked_bytes.value_or(0));
    totals.unchecked.blocks += static_cast<double>(scan.unchecked_blocks.value_or(0));
    totals.is_whole &= scan.whole_heap.value_or(true);
    if (process.is_finished()) continue;
    totals.hidden.bytes += wavering_bytes_of(scan);
    totals.hidden.blocks += wavering_of(scan.lost_blocks);
  }
  return totals;
}

std::optional<Change> LossComparison::change_of(std::span<const std::size_t> older_sites,
                                                std::span<const std::size_t> newer_sites) const {
  const LostAtSites before = lost_at(older_, older_sites);
  const LostAtSites now = lost_at(newer_, newer_sites);
  if (!before_ || !now_ || now.blocks == 0) return std::nullopt;
  if (older_sites.empty()) {
    // The older run has lost as much, and only did not sample it.
    const bool was_unsampled = are_runs_ && now.is_all_lost && older_has_unsampled_ && by_totals_ &&
                               !exceeds(now_->lost, before_->most(), {});
    return was_unsampled ? std::optional(Change::same) : std::nullopt;
  }
  // Blocks that were all held are now lost.
  const auto had_lost_some = [&](std::size_t site) { return older_.sites[site].lost_bytes > 0U; };
  if (before.blocks == 0 && std::ranges::none_of(older_sites, had_lost_some)) return Change::worse;
  if (!are_runs_ || !before.is_counted || !now.is_counted) return std::nullopt;
  // The blocks that such a site still holds at the exit are no part of its leak.
  if (now.blocks > before.blocks + before_->unchecked.blocks) return Change::worse;
  if (!now.is_all_lost) return std::nullopt;
  if (exceeds({now.bytes}, {before.bytes + before_->unchecked.bytes}, {})) return Change::worse;
  return exceeds({before.bytes, before.blocks}, {now.bytes, now.blocks}, {}) ? Change::better
                                                                             : Change::same;
}

// What one process has lost stays lost, so only stale pointers can make it seem to change. Two
// processes differ a little. Two runs lose the same blocks, though the sizes of those may differ.
bool LossComparison::exceeds(Amount amount, Amount other, Amount hidden) const {
  const double share = is_same_process_ ? 0 : 0.1;
  const double spare_bytes = std::max(hidden.bytes, share * other.bytes);
  const double spare_blocks = std::max(hidden.blocks, are_runs_ ? 0 : share * other.blocks);
  return amount.bytes > other.bytes + spare_bytes ||
         (amount.bytes > other.bytes && amount.blocks > other.blocks + spare_blocks);
}

void LossComparison::compare_totals(Report::Comparison& comparison) const {
  if (!before_ || !now_) return;
  const Totals& before = *before_;
  const Totals& now = *now_;
  const Losses losses = total_losses(newer_);
  // Where totals cannot be compared, they depend on rules, or on how long each process had run.
  // What no finding accounts for is then a rise only if it is more than all that was lost before.
  const Amount judged = by_totals_ ? now.lost
                                   : Amount{static_cast<double>(losses.bytes_without_sites),
                                            static_cast<double>(losses.blocks_without_sites)};
  const bool has_risen = exceeds(judged, before.most(), before.hidden);
  if (!by_totals_ && !has_risen) return;

  comparison.lost_bytes_before = whole(before.lost.bytes);
  comparison.lost_bytes = whole(now.lost.bytes);
  // An older scan that has settled little of the heap says little of what was lost then.
  const bool may_have_missed = !before.is_whole && now.is_whole;
  const bool is_weak = may_have_missed || before.unchecked.bytes > before.lost.bytes;
  if (has_risen && !may_have_missed) {
    comparison.lost_change = before.lost.bytes == 0 ? Change::appeared : Change::worse;
    comparison.lost_in_doubt = false;
    return;
  }
  comparison.lost_change =
      exceeds(before.lost, now.most(), now.hidden) ? Change::better : Change::same;
  comparison.lost_in_doubt = exceeds(now.most(), before.most(), before.hidden) ||
                             (is_weak && exceeds(now.lost, before.lost, before.hidden));
}

}  // namespace heapspy
