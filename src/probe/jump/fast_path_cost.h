#pragma once

#include "base/clock.h"

namespace heapspy {

// About what the stub adds to an unsampled allocation and its free, in three parts. That is too
// little to time in the target, so it is scaled from a loop that is timed here.
struct FastPathCost {
  Seconds floor;  // The jumps, and the look at each free.
  Seconds context;
  Seconds countdown;

  Seconds whole() const { return floor + context + countdown; }
};

// For a program that runs for so long from one allocation to the next.
FastPathCost fast_path_cost(Seconds between_calls);

}  // namespace heapspy
