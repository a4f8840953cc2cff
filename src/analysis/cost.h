#pragma once

#include "ledger/observations.h"

namespace heapspy {

// The shares of its time that a watch has cost the process: by samples alone, and in all.
double sampling_overhead_of(const Observations& observed);
double overhead_of(const Observations& observed);
// The part of that which no budget can lower.
double overhead_floor_of(const Observations& observed);

}  // namespace heapspy
