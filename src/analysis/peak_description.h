#pragma once

#include "analysis/evidence.h"
#include "ledger/observations.h"
#include "report/report.h"

namespace heapspy {

// Gives the process its peak, without the parts, and each site its share of it.
void describe_peak(const Observations& observed, Evidence& evidence);

// Adds the sites up by line and holder, once they have their lines.
void list_peak_parts(Report& report);

// The kernel's high-water mark at the attach, if that is well above the size then.
std::optional<std::uint64_t> find_earlier_peak(const Observations& observed);

}  // namespace heapspy
