#pragma once

#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// Adds the records of mimalloc 3's arenas that these globals point to. Returns their free slices.
RangeSet survey_mimalloc_arenas(SlabSurvey& survey, AddressRange globals);

}  // namespace heapspy
