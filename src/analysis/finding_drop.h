#pragma once

#include <optional>

#include "report/report.h"

namespace heapspy {

// The place that its sites' drops agree on, if that explains most of the finding.
std::optional<Drop> drop_of(const Report& report, const Report::Finding& finding);

}  // namespace heapspy
