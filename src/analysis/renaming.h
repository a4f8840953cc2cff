#pragma once

#include "report/report.h"
#include "symbols/debug_files.h"

namespace heapspy {

// Gives names to the frames and globals of a saved report that lack them, from files with their
// build ids.
void add_missing_names(Report& report, DebugFiles& debug_files);

}  // namespace heapspy
