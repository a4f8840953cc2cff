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
namespace {

struct ScannedProcess {
  Report report;
  Inquiry::Misses misses;
};

ScannedProcess scan_one(const WatchOptions& options, Console& console, const Browse& browse) {
  LiveProcess live(options, [](const std::string& /*message*/) { return !finish_is_requested(); });
  live.observed.is_only_scanned = true;
  check_right_to_trace(live.target.process);
  live.observed.allocator =
      name_allocator(live.target.modules.loaded(), live.target.process, live.debug_files);
  live.measure_memory(Seconds::zero());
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
  ScannedProcess scanned{build_report(live.up_to_date(), live.name_sources())};
  if (Inquiry* const inquiry = scanner.inquiry())
    scanned.misses = inquiry->conclude(scanned.report, browse);
  return scanned;
}

}  // namespace

Report scan_process(const WatchOptions& options, Console& console, const Browse& browse) {
  ScannedProcess scanned = scan_one(options, console, browse);
  require_answers(scanned.misses);
  return std::move(scanned.report);
}

Report scan_family(WatchOptions options, Console& console) {
  Merger merger(Merger::Sites::kept_apart);
  ScannedProcess first = scan_one(options, console, {});
  merger.add(std::move(first.report));
  std::vector<Notice> failures;
  const auto start = TaskStat::read(leader_of(options.pid)).value_or(TaskStat{}).start_time;
  for (const Pid pid : list_live_descendants(options.pid, start)) {
    options.pid = pid;
    try {
      ScannedProcess child = scan_one(options, console, {});
      merger.add(std::move(child.report));
      std::erase_if(first.misses,
                    [&](const auto& miss) { return !child.misses.contains(miss.first); });
    } catch (const TargetError& error) {
      if (!find_live_thread(pid) || borrows_parents_memory(pid)) continue;
      failures.push_back(worded(
          {.kind = NoticeKind::process_not_watched, .cause = error.what(), .pids = {raw(pid)}}));
    }
  }
  require_answers(first.misses);
  Report whole = std::move(merger).finish();
  std::ranges::move(failures, std::back_inserter(whole.notices));
  return whole;
}

}  // namespace heapspy
