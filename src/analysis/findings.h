#pragma once

#include "report/report.h"

namespace heapspy {

// Puts the most suspicious sites first, and groups those that leak into one finding for each bug.
void rank(Report& report);

}  // namespace heapspy
