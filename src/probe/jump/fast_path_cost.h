#pragma once

#include "base/clock.h"

namespace heapspy {

// About what the stub adds to an unsampled allocation and its free in a real program, on this
// processor. That is too little to time in the target, so it is scaled from a loop that is timed
// here.
Seconds fast_path_cost();

}  // namespace heapspy
