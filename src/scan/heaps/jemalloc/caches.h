#pragma once

#include "scan/heaps/jemalloc/extents.h"

namespace heapspy {

// Adds the blocks in jemalloc's caches: each thread's, and those that the program has made. A cache
// that is not found does no harm: its blocks count as in use, and it holds them.
void add_jemalloc_caches(SlabSurvey& survey, const RangeSet& base, JemallocRelease release,
                         AddressRange its_globals);

}  // namespace heapspy
