#pragma once

#include <string_view>

#include "control/event_loop.h"
#include "report/report.h"
#include "watch/options.h"

namespace heapspy {

// Attaches, watches until the duration, a signal or the target's end, detaches, and reports.
// Throws a TargetError, with the target unchanged, if it cannot attach.
Report watch(const WatchOptions& options, EventLoop& loop);

inline constexpr std::string_view trap_warning =
    "with trap breakpoints, every allocation stops its thread for tens of microseconds; killing "
    "heapspy with SIGKILL kills the target; and a thread that blocks or ignores SIGTRAP has that "
    "undone, and the process's SIGTRAP handler reset";

}  // namespace heapspy
