#pragma once

#include "analysis/frame_namer.h"
#include "report/report.h"

namespace heapspy {

enum class Detail : std::uint8_t { every_site, largest_sites };

// Judges the sites and names their stacks. Reading debug information can take a while.
Report build_report(const Observations& observed, const NameSources& names,
                    Detail detail = Detail::every_site);

}  // namespace heapspy
