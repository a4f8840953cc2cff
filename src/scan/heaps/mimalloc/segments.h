#pragma once

#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// mimalloc 2 keeps its pages in aligned segments, each of which starts with their records. Adds
// them all. False if there is no segment.
bool add_mimalloc_segments(SlabSurvey& survey);

}  // namespace heapspy
