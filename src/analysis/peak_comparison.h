#pragma once

#include <optional>

#include "report/report.h"

namespace heapspy {

// Of the process with the highest peak in each report. Empty unless both have one.
std::optional<Report::PeakChange> compare_peaks(const Report& older, const Report& newer);

}  // namespace heapspy
