#pragma once

#include <string>

#include "report/summary.h"

namespace heapspy {

// A process that still grows is at its peak all the time, which is worth no word.
bool has_peak_to_show(const Report::Process& process);
// Of the processes that have one, that whose peak matters most. Null if there is none.
const Report::Process* find_peak_to_show(const Report& report, bool in_full = false);
// Null unless the process has a peak to show, and a site with a stack had blocks then.
const Report::Site* largest_site_at_peak(const Report& report, const Report::Process& process);

// How high, when, for how long, and from which line. The process has a peak.
std::string peak_text(const Report::Process& process);
ReportSummary::Table peak_table(const Report& report, const Report::Process& process);
std::string part_text(const PeakPart& part);
// Empty unless it had one before the attach.
std::string earlier_peak_text(const Report::Process& process);
std::string step_for_peak(const Report& report, const Report::Process& process);

}  // namespace heapspy
