#include "analysis/blind_spots.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analysis/gathering.h"
#include "analysis/python_sites.h"
#include "report/frames.h"

namespace heapspy {

void note_children(const Observations& observed, Report& report) {
  constexpr std::size_t most_listed = 8;
  if (observed.children.empty()) return;
  const std::set programs(observed.child_programs.begin(), observed.child_programs.end());
  Notice& notice = report.notices.emplace_back(
      Notice{.kind = NoticeKind::children_not_watched,
             .subject = fmt::to_string(fmt::join(programs, ", ")),
             .count = observed.config.is_followed ? observed.statistics.children
                                                  : observed.children.size()});
  for (const Pid pid : observed.children) {
    if (notice.pids.size() < most_listed) notice.pids.push_back(raw(pid));
  }
}

void note_gaps(const Observations& observed, Report& report) {
  using enum NoticeKind;
  const auto note_if = [&](bool condition, Notice notice) {
    if (condition) report.notices.push_back(std::move(notice));
  };
  const auto note_any = [&](NoticeKind kind, std::uint64_t count) {
    note_if(count > 0, {.kind = kind, .count = count});
  };
  for (const Notice& notice : observed.notices) {
    note_if(notice.kind == reuse_unseen ? reuse_matters(report) : !is_leftover(notice.kind),
            notice);
  }
  const std::uint64_t dropped = observed.statistics.dropped_events;
  note_if(observed.ledger.samples() == 0 && !has_allocated_nothing(observed), {no_samples});
  note_if(observed.absent > Seconds::zero(),
          {.kind = heapspy_absent, .seconds = observed.absent.count()});
  // A moment's silence leaves the trend as it is.
  const Seconds silent = observed.statistics.silent_time;
  note_if(silent > std::max(observed.watched / 10, Seconds(1)),
          {.kind = budget_spent, .seconds = silent.count()});
  note_if(dropped > 0, {.kind = missed_events, .events = dropped});
  note_any(unread_stacks, observed.statistics.unread_stacks);
  note_if(observed.has_shortened_stacks, {too_many_stacks});
  note_any(awaiting_collection,
           std::ranges::count(report.sites, Reason::awaiting_collection, &Report::Site::reason));
  note_any(may_replace_older_blocks,
           std::ranges::count(report.sites, Reason::replacing, &Report::Site::reason));
  note_if(observed.end == ProcessEnd::exec && !observed.config.follows_children &&
              !observed.config.is_followed,
          {exec_not_watched});
}

void note_missing_names(FrameNamer& namer, Report& report) {
  const Report::Process& process = report.processes.front();
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  const auto note = [&](const std::optional<Notice>& notice) {
    if (notice && std::ranges::count(report.notices, *notice) == 0)
      report.notices.push_back(*notice);
  };
  const auto is_nameless = [&](std::uint32_t index) {
    const Report::Frame& frame = report.frames[index];
    return !frame.module && !frame.function && !frame.language;
  };
  for (const Report::Finding& finding : report.findings) {
    const Report::Site& site = report.sites[finding.sites.front()];
    if (site.stack.empty()) continue;
    // The lines of a runtime's own source would not help.
    if (!site.runtimes_own)
      note(namer.missing_names(report.frames[site.stack[blamed_frame(report, site)]]));
    if (runtime != nullptr && runtime->generates_code() &&
        std::ranges::any_of(site.stack, is_nameless))
      note(Notice{.kind = NoticeKind::no_perf_map, .runtime = runtime->kind});
  }
}

}  // namespace heapspy
