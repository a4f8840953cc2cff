#pragma once

#include "analysis/measurement.h"

namespace heapspy {

// The first row of the table in docs/verdicts.md that applies. Nothing changes it afterwards.
Reason find_reason(const Measurement& measured);

Verdict verdict_of(Reason reason);

// Its net growth, in the measurement's bytes a second.
double rate_of(const Measurement& measured);

}  // namespace heapspy
