#pragma once

#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// mimalloc 3 finds the page of each slice through a table of two levels, which a global points to.
// Adds those pages, and the free slices of its arenas. False if there is no such table.
bool add_mimalloc_page_maps(SlabSurvey& survey);

}  // namespace heapspy
