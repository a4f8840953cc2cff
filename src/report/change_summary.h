#pragma once

#include <string>

#include "report/summary.h"

namespace heapspy {

// The headline and the tables of a report that has a comparison.
void summarise_changes(const Report& report, ReportSummary& summary);

// The figure by which the comparison has judged it.
std::string compared_amount(const Report::Comparison& comparison, const Report::Finding& finding);
std::string compared_amount(const Report::Comparison& comparison, const Report::Before& before);

}  // namespace heapspy
