#pragma once

#include "base/range_set.h"
#include "holders/owners.h"

namespace heapspy {

// What lies on the pages that a process has copied since its fork, and what has written to them.
CopiedContents find_copied_contents(const HeapModel& model, const Owners& owners,
                                    const RangeSet& copied);

}  // namespace heapspy
