#pragma once

#include <functional>
#include <string_view>

#include "report/report.h"
#include "watch/console.h"
#include "watch/options.h"
#include "watch/spectator.h"

namespace heapspy {

// Attaches, watches until the duration, a signal or the target's end, detaches, and reports.
// Throws a TargetError, with the target unchanged, if it cannot attach.
Report watch(const WatchOptions& options, Console& console, Spectators spectators);

// For Ctrl-Z. Returns when heapspy is continued.
void suspend_with(Spectators spectators);

// Only the scan, with no breakpoints.
Report scan_process(const WatchOptions& options, Console& console);

inline constexpr std::string_view trap_warning =
    "with trap breakpoints, every allocation stops its thread for tens of microseconds; killing "
    "heapspy with SIGKILL kills the target; and a thread that blocks or ignores SIGTRAP has that "
    "undone, and the process's SIGTRAP handler reset";

}  // namespace heapspy
