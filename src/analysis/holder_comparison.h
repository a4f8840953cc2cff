#pragma once

#include <optional>
#include <vector>

#include "report/report.h"

namespace heapspy {

// The holders that have changed between two scans, the most grown first. Empty unless both have
// holders. The two trees are compared, since each scan chooses its holders by itself: one may list
// a dict, and the other the lists in it.
//
// A size with bytes and no blocks is a bound: the holder was too small for that scan to list.
std::optional<std::vector<Report::SizeChange>> compare_holders(const Report& older,
                                                               const Report& newer);

}  // namespace heapspy
