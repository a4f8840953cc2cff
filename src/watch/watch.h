#pragma once

#include "report/report.h"
#include "watch/options.h"

namespace heapspy {

// Attaches, watches until the duration, a signal or the target's end, detaches, and reports.
// Throws a TargetError, with the target unchanged, if it cannot attach.
Report watch(const WatchOptions& options);

}  // namespace heapspy
