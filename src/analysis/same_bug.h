#pragma once

#include "report/report.h"

namespace heapspy {

// Joins the findings that are one bug although they have different owners, as when they are in
// several processes, and blames each of those again. Only `sites` is set in the results.
void join_findings(Report& report);

}  // namespace heapspy
