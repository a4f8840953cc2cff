#pragma once

#include "report/report.h"
#include "watch/observations.h"
#include "watch/spectator.h"

namespace heapspy {

// Judges the sites and names their stacks. Reading debug information can take a while.
Report build_report(Observations& seen, const WatchOptions& options,
                    RunningWatch::Detail detail = RunningWatch::Detail::every_site);

}  // namespace heapspy
