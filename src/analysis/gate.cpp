#include "analysis/gate.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/lost_totals.h"
#include "report/coverage.h"
#include "report/frames.h"
#include "report/losses.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

using enum NoticeKind;

bool is_new_or_worse(const Report::Finding& finding) {
  return finding.change.value_or(Change::appeared) <= Change::worse;
}

// Such blocks have no rate, so --min-rate does not excuse them.
bool fails_by_scan(const Gate& gate, const Report& report, const Report::Process& process,
                   const Losses& own) {
  if (!process.scan || process.scan->lost_blocks == 0) return false;
  const auto& comparison = report.comparison;
  if (!comparison) {
    return own.lack_sites
               ? own.bytes >= gate.min_bytes
               : own.has_any_without_sites() && own.bytes_without_sites >= gate.min_bytes;
  }
  if (comparison->lost_change.value_or(Change::same) > Change::worse) return false;
  const std::uint64_t now = comparison->lost_bytes.value_or(0);
  const auto explains_rise = [&](const Report::Finding& finding) {
    return is_new_or_worse(finding) && losses_of(report, finding).blocks > 0;
  };
  return now - std::min(now, comparison->lost_bytes_before.value_or(0)) >= gate.min_bytes &&
         (own.has_any_without_sites() || std::ranges::none_of(report.findings, explains_rise));
}

bool needs_scan(const Gate& gate, const Report& report, const Report::Process& process) {
  if (process.kind == ProcessKind::scanned) return true;
  if (process.start && process.end == WatchEnd::exec) return false;
  if (gate.fail_on == Gate::FailOn::lost) return true;
  // A trend shows what a running process loses, but not what a test has lost once.
  const Notice* const none = find_notice(report, process, {no_scan});
  return process.is_finished() && (none == nullptr || none->obstacle != ScanObstacle::disabled);
}

// Of the blocks that the scan has left unchecked. A watch passes a small loss from before it began.
bool would_pass_if_all_were_lost(const Gate& gate, const Report::Process& process) {
  if (!process.scan) return false;
  const Report::Scan& scan = *process.scan;
  const std::uint64_t bytes = scan.lost_bytes + scan.unchecked_bytes.value_or(0);
  const std::uint64_t blocks = scan.lost_blocks + scan.unchecked_blocks.value_or(0);
  return bytes < gate.min_bytes || (process.kind == ProcessKind::watched && !process.start &&
                                    is_small_loss(bytes, blocks, scan));
}

// Nothing in a heap that heapspy cannot see into is ever found lost, but objects can pile up there.
std::optional<std::string> find_unchecked_heap(const Gate& gate, const Report& report,
                                               const Report::Process& process) {
  if (gate.fail_on == Gate::FailOn::lost || process.kind == ProcessKind::scanned)
    return std::nullopt;
  if (const OpaqueRuntime* const runtime = opaque_runtime_of(process);
      runtime != nullptr && (runtime->is_traced || process.runtime_heap)) {
    return fmt::format(
        "heapspy cannot tell whether objects pile up in {} of {}{}. Use {} for that. --fail-on "
        "lost checks native memory alone.",
        runtime->heap, process_text(process), process.runtime_heap ? ", which has grown" : "",
        runtime->tool);
  }
  if (const Notice* const silence = find_notice(report, process, {budget_spent}))
    return worded(*silence).message;
  if (process.diagnosis != Diagnosis::unexplained || process.is_finished()) return std::nullopt;
  return fmt::format("{} keeps growing, in no block or mapping that was watched.",
                     process_text(process));
}

}  // namespace

bool fails(const Gate& gate, const Report& report, const Report::Finding& finding) {
  bool counts = false;
  double rate = 0;
  double bytes = 0;
  for (const std::size_t index : finding.sites) {
    const Report::Site& site = report.sites[index];
    const bool is_lost = site.verdict == Verdict::lost;
    if (!is_lost && gate.fail_on == Gate::FailOn::lost) continue;
    counts = true;
    rate += site.resident_growth();
    bytes += is_lost
                 ? static_cast<double>(losses_of(site).bytes + site.older_lost_bytes.value_or(0))
                 : peak_of(site);
  }
  return counts && is_new_or_worse(finding) &&
         (gate.min_rate == 0 || rate >= static_cast<double>(gate.min_rate)) &&
         bytes >= static_cast<double>(gate.min_bytes);
}

bool fails_without_sites(const Gate& gate, const Report& report, const Report::Process& process) {
  return fails_by_scan(gate, report, process, process.balance.losses);
}

std::optional<std::string> find_unchecked(const Gate& gate, const Report& report,
                                          const Report::Process& process) {
  if (const Notice* const gap = find_gap(report, process)) return worded(*gap).message;
  if (auto heap = find_unchecked_heap(gate, report, process)) return heap;
  // A comparison has allowed for the blocks that its scans have left unchecked.
  const bool is_settled = report.comparison ? report.comparison->lost_in_doubt.has_value()
                                            : would_pass_if_all_were_lost(gate, process);
  if (!needs_scan(gate, report, process) ||
      (is_settled ? is_scanned_at_end : is_scanned_in_full)(report, process))
    return std::nullopt;
  const Notice* const why =
      find_notice(report, process,
                  {no_scan, stale_scan, no_heap_walker, heap_not_found, heap_partly_walked,
                   unchecked_blocks, unsampled_in_fork, missed_events});
  return fmt::format("{} was not scanned in full.{}", process_text(process),
                     why != nullptr             ? " " + worded(*why).message
                     : report.watch.in_progress ? " The report was saved before the watch ended."
                                                : "");
}

std::optional<std::string> find_unchecked(const Gate& gate, const Report& report) {
  if (const Notice* const missed = find_missed_process(report)) return worded(*missed).message;
  for (const Report::Process& process : report.processes) {
    if (auto unchecked = find_unchecked(gate, report, process)) return unchecked;
  }
  if (!report.comparison) return std::nullopt;
  if (!report.comparison->comparable.value_or(true)) return std::string(incomparable);
  if (report.comparison->lost_in_doubt.value_or(false)) return std::string(rise_in_doubt);
  return std::nullopt;
}

}  // namespace heapspy
