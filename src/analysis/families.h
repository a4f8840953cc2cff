#pragma once

#include <vector>

#include "ledger/assessment.h"
#include "ledger/observations.h"

namespace heapspy {

// The sites that are to be judged by their sum, as well as one by one.
//
// When a JIT compiles the caller of native code anew, one site stops and another takes over, so
// neither rises for the whole watch. And an entry of a Python container is many small objects, each
// from a site that has too few samples to show a trend.
std::vector<Family> find_families(const Observations& observed);

}  // namespace heapspy
