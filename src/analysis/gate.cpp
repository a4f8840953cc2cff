#include "analysis/gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "report/losses.h"
#include "report/phrases.h"
#include "report/runtime_frames.h"

namespace heapspy {
namespace {

using enum NoticeKind;

const Notice* find_notice(const Report& report, const Report::Process& process,
                          std::initializer_list<NoticeKind> kinds) {
  const auto found = std::ranges::find_if(report.notices, [&](const Notice& notice) {
    return std::ranges::count(kinds, notice.kind) > 0 &&
           (notice.reported_by.empty() || std::ranges::count(notice.reported_by, process.pid) > 0);
  });
  return found != report.notices.end() ? &*found : nullptr;
}

bool needs_scan(const Gate& gate, const Report& report, const Report::Process& process) {
  if (process.kind == ProcessKind::scanned) return true;
  if (process.start && process.end == WatchEnd::exec) return false;
  if (gate.fail_on == Gate::FailOn::lost) return true;
  // A trend shows what a running process loses, but not what a test has lost once.
  const Notice* const none = find_notice(report, process, {no_scan});
  return process.is_finished() && (none == nullptr || none->obstacle != ScanObstacle::disabled);
}

bool is_scanned_in_full(const Report& report, const Report::Process& process) {
  if (!process.scan || process.scan->unchecked_blocks > 0U) return false;
  // A forked child is judged by its samples alone.
  if (process.start == ProcessStart::fork) return report.watch.dropped_events == 0;
  return process.scan->whole_heap.value_or(true) ||
         (process.kind == ProcessKind::watched && report.watch.exact);
}

// Nothing in a runtime's own heap can be lost, but objects can pile up there.
std::optional<std::string> find_unchecked_heap(const Gate& gate, const Report::Process& process) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  if (runtime == nullptr || gate.fail_on == Gate::FailOn::lost ||
      process.kind == ProcessKind::scanned || (!runtime->is_traced && !process.runtime_heap))
    return std::nullopt;
  return fmt::format(
      "heapspy cannot tell whether objects pile up in {} of {}{}. Use {} for that. --fail-on lost "
      "checks native memory alone.",
      runtime->heap, process_text(process), process.runtime_heap ? ", which has grown" : "",
      runtime->tool);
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
    bytes += is_lost ? static_cast<double>(losses_of(site).bytes) : peak_of(site);
  }
  return counts && finding.change.value_or(Change::appeared) <= Change::worse &&
         (gate.min_rate == 0 || rate >= static_cast<double>(gate.min_rate)) &&
         bytes >= static_cast<double>(gate.min_bytes);
}

// Such blocks have no rate.
bool fails_without_sites(const Gate& gate, const Report& report, const Report::Process& process) {
  if (!process.scan || process.scan->lost_blocks == 0) return false;
  if (const auto& comparison = report.comparison) {
    return comparison->lost_change.value_or(Change::same) <= Change::worse &&
           comparison->lost_bytes.value_or(0) - comparison->lost_bytes_before.value_or(0) >=
               gate.min_bytes;
  }
  const Losses own = losses_by_process(report).at(&process - report.processes.data());
  const bool is_from_before =
      process.diagnosis == Diagnosis::leak && !report.is_migrated && report.findings.empty();
  return (own.lack_sites || is_from_before) && process.scan->lost_bytes >= gate.min_bytes;
}

std::optional<std::string> find_unchecked(const Gate& gate, const Report& report,
                                          const Report::Process& process) {
  if (const Notice* const notice = find_notice(
          report, process,
          {allocator_not_watched, ended_early, recording_too_large, recording_damaged,
           core_truncated, wrong_build, file_not_found}))
    return worded(*notice).message;
  if (auto heap = find_unchecked_heap(gate, process)) return heap;
  if (!needs_scan(gate, report, process) || is_scanned_in_full(report, process))
    return std::nullopt;
  const Notice* const why = find_notice(report, process,
                                        {no_scan, no_heap_walker, heap_not_found,
                                         heap_partly_walked, unchecked_blocks, missed_events});
  return fmt::format("{} was not scanned in full.{}", process_text(process),
                     why != nullptr ? " " + worded(*why).message : "");
}

bool fails(const Gate& gate, const Report& report) {
  return std::ranges::any_of(
             report.findings,
             [&](const Report::Finding& finding) { return fails(gate, report, finding); }) ||
         std::ranges::any_of(report.processes, [&](const Report::Process& process) {
           return fails_without_sites(gate, report, process);
         });
}

std::optional<std::string> find_unchecked(const Gate& gate, const Report& report) {
  for (const Notice& notice : report.notices) {
    if (notice.kind == process_not_watched || notice.kind == children_missed)
      return worded(notice).message;
  }
  for (const Report::Process& process : report.processes) {
    if (auto unchecked = find_unchecked(gate, report, process)) return unchecked;
  }
  if (report.comparison && !report.comparison->comparable.value_or(true))
    return std::string(incomparable);
  return std::nullopt;
}

}  // namespace heapspy
