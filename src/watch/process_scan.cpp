#include "watch/process_scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "analysis/merge.h"
#include "analysis/report_builder.h"
#include "attach/pause.h"
#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "control/signals.h"
#include "watch/live_process.h"
#include "watch/maintenance.h"
#include "watch/scanner.h"

namespace heapspy {

Report scan_process(const WatchOptions& options, Console& console) {
  LiveProcess live(options, [](const std::string& /*message*/) { return !finish_is_requested(); });
  live.observed.is_only_scanned = true;
  check_right_to_trace(live.target.process);
  live.observed.allocator =
      name_allocator(live.target.modules.loaded(), live.target.process, live.debug_files);
  live.measure_memory();
  live.measure_size(Seconds::zero());
  Scanner scanner(live, options, console);
  scanner.start(nullptr);
  while (scanner.goes_on(Scanner::period)) continue;
  if (const auto& obstacle = live.observed.scan_obstacle) {
    tidy_up_after_refusal(live.target, console);
    throw TargetError(fmt::format("cannot scan process {}: {}", raw(options.pid), *obstacle), "");
  }
  live.observed.notices = tidy_up_after_pauses(live.target);
  if (!options.follow_children)
    live.observed.children = list_live_descendants(options.pid, live.target.process.start_time());
  return build_report(live.up_to_date(), live.name_sources());
}

Report scan_family(WatchOptions options, Console& console) {
  Merger merger(Merger::Sites::kept_apart);
  merger.add(scan_process(options, console));
  std::vector<Notice> failures;
  const auto start = TaskStat::read(leader_of(options.pid)).value_or(TaskStat{}).start_time;
  for (const Pid pid : list_live_descendants(options.pid, start)) {
    options.pid = pid;
    try {
      merger.add(scan_process(options, console));
    } catch (const TargetError& error) {
      if (!find_live_thread(pid) || borrows_parents_memory(pid)) continue;
      failures.push_back(worded(
          {.kind = NoticeKind::process_not_watched, .cause = error.what(), .pids = {raw(pid)}}));
    }
  }
  Report whole = std::move(merger).finish();
  std::ranges::move(failures, std::back_inserter(whole.notices));
  return whole;
}

}  // namespace heapspy
