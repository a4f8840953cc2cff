#pragma once

#include <optional>

#include "ledger/peak_log.h"
#include "report/peak.h"

namespace heapspy {

// What a peak is judged against. Sizes are of the process's own memory.
struct PeakSetting {
  double start = 0;
  double end = 0;
  Seconds watched{};
  double freed_since = 0;      // Of the resident bytes in blocks at the peak.
  std::optional<double> room;  // How large the limit of its control group lets it become.
};

// Whether a process's size has changed by enough to speak of, from `base`.
bool is_well_above(double size, double base);

// Sets its shape, its stretch of time, and how often it has come.
void judge_peak(const PeakLog::Peak& measured, const PeakSetting& setting, Peak& peak);

struct Stretch {
  Seconds from{};
  Seconds until{};
};
// The time around the outline's highest point for which it was above a level.
Stretch stretch_above(const Outline& outline, double level, Seconds watched);

}  // namespace heapspy
