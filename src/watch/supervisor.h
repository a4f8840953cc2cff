#pragma once

#include <exception>
#include <optional>
#include <span>
#include <string>

#include "control/event_loop.h"
#include "report/report.h"
#include "watch/options.h"

namespace heapspy {

// Watching more than one process, or one that heapspy starts. Each process gets a heapspy of its
// own, forked from this one, so that every promise about one watch holds for all of them.

// The process and its descendants, present and future, and whatever programs they exec. They are
// not traced, so each is found a moment late.
Report watch_family(const WatchOptions& options, EventLoop& loop);

struct RunResult {
  std::optional<Report> report;  // Empty if nothing was watched.
  int exit_status = 0;
  int fatal_signal = 0;
  std::exception_ptr failure;  // A TargetError, which says why there is no report.
};

// Returns when the program has ended. Signals sent to heapspy are passed on to it, but for
// SIGUSR1 if it is kept.
RunResult run_and_watch(std::span<const std::string> command, WatchOptions options, EventLoop& loop,
                        bool keeps_save_signal);

}  // namespace heapspy
