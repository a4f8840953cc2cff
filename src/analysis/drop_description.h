#pragma once

#include "analysis/frame_namer.h"

namespace heapspy {

// Gives each leaking site what the search for drops has found out about it. The report's first
// sites are still the ledger's, in its order.
void add_drops(const Observations& observed, const NameSources& names, FrameNamer& namer,
               Report& report);

}  // namespace heapspy
