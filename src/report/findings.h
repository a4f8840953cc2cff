#pragma once

#include <vector>

#include "report/report.h"

namespace heapspy {

// The position in the site's stack of the frame that best names it: the innermost that is more
// than a way of getting memory.
std::size_t blamed_frame(const Report& report, const Report::Site& site);

// Groups the leaking sites by the line that is blamed for them, worst first.
std::vector<Report::Finding> group_findings(const Report& report);

}  // namespace heapspy
