#pragma once

#include "ledger/observations.h"
#include "report/report.h"
#include "symbols/debug_files.h"

namespace heapspy {

// Gives the frames that findings blame the text of their lines, where anyone may read the source
// and it is no newer than the program.
// Empty unless the file is one that may be quoted, and is as it was when the program was built.
std::optional<std::string> source_line_of(const Report::Frame& frame, const WatchConfig& config,
                                          const DebugFiles& files);

void add_source_lines(Report& report, const WatchConfig& config, const DebugFiles& files);

}  // namespace heapspy
