#pragma once

#include "report/report.h"

namespace heapspy {

// Puts the site to blame first among the finding's, and sets its blamed_frame. For held memory that
// is the line which puts it into the holder, and for a lost structure the line which makes its
// head. The sites have been through set_lines.
void blame(Report& report, Report::Finding& finding);

}  // namespace heapspy
