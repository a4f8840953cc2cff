#pragma once

#include <optional>
#include <string>

#include "control/console.h"
#include "report/report.h"
#include "watch/inquiry.h"
#include "watch/options.h"

namespace heapspy {

struct CorePaths {
  std::optional<std::string> core;
  std::optional<std::string> program;  // If it is not where the core says.
};

// The same as scan_process, for the process in a core file. Throws a UsageError for a bad file.
Report scan_core(const CorePaths& paths, const WatchOptions& options, Console& console,
                 const Browse& browse);

// By its first bytes alone.
bool looks_like_core(const std::string& path);

}  // namespace heapspy
