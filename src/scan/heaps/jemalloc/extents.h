#pragma once

#include <optional>

#include "scan/heaps/slabs/survey.h"

namespace heapspy {

enum class JemallocRelease : std::uint8_t { before_5_3, since_5_3 };

// jemalloc finds the extent of each page through a tree, whose root is a global and whose other
// tables are in its `base` memory. Adds the extents under a table that the root points to. Empty if
// this is no such table, in a known layout.
std::optional<JemallocRelease> add_jemalloc_extents(SlabSurvey& survey, const RangeSet& base,
                                                    Address table);

}  // namespace heapspy
