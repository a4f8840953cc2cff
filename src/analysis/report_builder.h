#pragma once

#include "analysis/evidence.h"
#include "analysis/frame_namer.h"

namespace heapspy {

enum class Detail : std::uint8_t { every_site, largest_sites };

// The first half of build_report, for whoever wants to save it.
Evidence gather_evidence(const Observations& observed, const NameSources& names);

// Judges the sites and names their stacks. Reading debug information can take a while.
Report build_report(const Observations& observed, const NameSources& names,
                    Detail detail = Detail::every_site);

}  // namespace heapspy
