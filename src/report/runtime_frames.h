#pragma once

#include <cstddef>

#include "report/report.h"

namespace heapspy {

// Null unless the process has a runtime that heapspy cannot see into.
const OpaqueRuntime* opaque_runtime_of(const Report::Process& process);
// Null if a saved report does not say.
const Report::Process* process_of(const Report& report, const Report::Site& site);

// The frame is the code of such a runtime, or code that it has generated.
bool is_opaque_frame(const Report::Process& process, const Report::Frame& frame);
// The runtime made the site's blocks itself, rather than an extension or a library under it.
bool is_runtimes_own(const Report& report, const Report::Site& site);

// How many of the site's frames can be blamed, or tell it from another. Beyond them are those of
// such a runtime, which are the same for any line of the script, and change when that is compiled.
std::size_t native_depth(const Report& report, const Report::Site& site);
// `blamed`, unless it lies beyond those.
std::size_t blame_native_frame(const Report& report, const Report::Site& site, std::size_t blamed);

}  // namespace heapspy
