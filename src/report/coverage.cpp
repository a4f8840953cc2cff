#include "report/coverage.h"

#include <algorithm>

namespace heapspy {

const Notice* find_notice(const Report& report, const Report::Process& process,
                          std::initializer_list<NoticeKind> kinds) {
  const auto found = std::ranges::find_if(report.notices, [&](const Notice& notice) {
    return std::ranges::count(kinds, notice.kind) > 0 &&
           (notice.reported_by.empty() || std::ranges::count(notice.reported_by, process.pid) > 0);
  });
  return found != report.notices.end() ? &*found : nullptr;
}

const Notice* find_gap(const Report& report, const Report::Process& process) {
  using enum NoticeKind;
  return find_notice(
      report, process,
      {allocator_not_watched, ended_early, left_running, exec_not_watched, recording_too_large,
       recording_damaged, recording_cut_off, core_truncated, wrong_build, file_not_found});
}

const Notice* find_missed_process(const Report& report) {
  constexpr std::array kinds = {NoticeKind::process_not_watched, NoticeKind::children_missed};
  const auto found = std::ranges::find_first_of(report.notices, kinds, {}, &Notice::kind);
  return found != report.notices.end() ? &*found : nullptr;
}

bool is_scanned_at_end(const Report& report, const Report::Process& process) {
  using enum NoticeKind;
  // A report that is saved while the watch goes on has the scan from some time before.
  const bool is_still_watched = report.watch.in_progress && process.kind == ProcessKind::watched &&
                                process.end == WatchEnd::detached && !process.restored;
  if (!process.scan || is_still_watched ||
      find_notice(report, process, {stale_scan, unsampled_in_fork}) != nullptr)
    return false;
  // A forked child is judged by its samples alone.
  if (process.start == ProcessStart::fork) return report.watch.dropped_events == 0;
  return process.scan->whole_heap.value_or(true) ||
         (process.kind == ProcessKind::watched && report.watch.exact);
}

bool is_scanned_in_full(const Report& report, const Report::Process& process) {
  return process.scan && process.scan->unchecked_blocks.value_or(0) == 0 &&
         is_scanned_at_end(report, process);
}

}  // namespace heapspy
