#pragma once

#include "control/console.h"
#include "report/report.h"
#include "watch/options.h"

namespace heapspy {

// Only the scan of a live process, with no breakpoints.
Report scan_process(const WatchOptions& options, Console& console);
// The same for the process and then for each of its descendants.
Report scan_family(WatchOptions options, Console& console);

}  // namespace heapspy
