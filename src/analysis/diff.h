#pragma once

#include "report/report.h"

namespace heapspy {

// The newer report, in which each site and finding also says what the older one did. Findings that
// are new or worse come first.
Report compare(Report older, Report newer);

}  // namespace heapspy
