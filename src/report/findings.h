#pragma once

#include "report/report.h"

namespace heapspy {

// The position in the site's stack of the frame that best names it: the innermost that is more
// than a way of getting memory.
std::size_t blamed_frame(const Report& report, const Report::Site& site);

// Puts the most suspicious sites first, and groups those that leak into findings, by the line that
// is blamed for them.
void rank(Report& report);

}  // namespace heapspy
