#pragma once

#include "report/report.h"
#include "watch/frame_namer.h"
#include "watch/spectator.h"

namespace heapspy {

// Judges the sites and names their stacks. Reading debug information can take a while.
Report build_report(const Observations& seen, const NameSources& names,
                    RunningWatch::Detail detail = RunningWatch::Detail::every_site);

}  // namespace heapspy
