#pragma once

#include "report/report.h"

namespace heapspy {

// The newer report, in which each site and finding also says what the older one did. Findings that
// are new or worse come first.
Report compare(Report older, Report newer);

// True if it has an unsuppressed leak or, as a comparison, one that is new or worse.
bool fails_on_leak(const Report& report);

}  // namespace heapspy
