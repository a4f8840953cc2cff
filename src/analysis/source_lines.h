#pragma once

#include "ledger/observations.h"
#include "report/report.h"
#include "symbols/debug_files.h"

namespace heapspy {

// Gives the frames that findings blame the text of their lines, where anyone may read the source
// and it is no newer than the program.
void add_source_lines(Report& report, const WatchConfig& config, const DebugFiles& files);

}  // namespace heapspy
