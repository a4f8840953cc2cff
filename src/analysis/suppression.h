#pragma once

#include <span>

#include "analysis/suppression_file.h"
#include "report/report.h"

namespace heapspy {

// Marks each site that a rule matches, lists what each rule hid, and ranks again.
void suppress(Report& report, std::span<const SuppressionRule> rules);

}  // namespace heapspy
