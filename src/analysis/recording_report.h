#pragma once

#include <string>

#include "analysis/frame_namer.h"
#include "analysis/report_builder.h"
#include "record/recording.h"

namespace heapspy {

// The files on this machine that a recorded process had loaded.
NameSources recorded_names(const Observations& observed, DebugFiles& debug_files);

// The report that the watch would have made. The recording must not be empty.
Report report_on(Recording& recording, DebugFiles& debug_files, Detail detail = Detail::every_site,
                 const KnownFrames* known_frames = nullptr);

// From a recording or from JSON. Throws a UsageError that names the file. "-" is standard input.
Report read_saved_file(const std::string& path, DebugFiles& debug_files);

}  // namespace heapspy
