#pragma once

#include <vector>

#include "analysis/frame_namer.h"

namespace heapspy {

// Puts what --free-stacks, --stats and --refcount have gathered into a report.

// For the site with this index in the ledger.
std::vector<Report::FreedAt> describe_frees(const Lifetimes& lifetimes, std::uint32_t site,
                                            FrameNamer& namer);
void add_errors(const Observations& observed, FrameNamer& namer, Report& report);
Report::Stats describe_stats(const Observations& observed);
void add_references(const Observations& observed, Seconds min_age, FrameNamer& namer,
                    Report& report);

}  // namespace heapspy
