#pragma once

#include "control/console.h"
#include "report/report.h"
#include "watch/inquiry.h"
#include "watch/options.h"

namespace heapspy {

// Only the scan of a live process, with no breakpoints.
Report scan_process(const WatchOptions& options, Console& console, const Browse& browse);
// The same for the process and then for each of its descendants. It is enough that one of them has
// the answer to a question.
Report scan_family(WatchOptions options, Console& console);

}  // namespace heapspy
