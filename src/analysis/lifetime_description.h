#pragma once

#include <vector>

#include "analysis/frame_namer.h"

namespace heapspy {

// Puts what --free-stacks, --stats and --refcount have gathered into a report.

// For the site with this index in the ledger.
void add_frees(const Observations& observed, std::uint32_t index, FrameNamer& namer,
               Report::Site& site);
void add_errors(const Observations& observed, FrameNamer& namer, Report& report);
Report::Stats describe_stats(const Observations& observed);
void add_references(const Observations& observed, Seconds min_age, FrameNamer& namer,
                    Report& report);

}  // namespace heapspy
