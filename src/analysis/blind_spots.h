#pragma once

#include "analysis/frame_namer.h"
#include "report/report.h"

namespace heapspy {

// Each adds notices of what a watch could not see. The last two need the report's findings.

void note_children(const Observations& observed, Report& report);
void note_gaps(const Observations& observed, Report& report);
void note_missing_names(FrameNamer& namer, Report& report);

}  // namespace heapspy
