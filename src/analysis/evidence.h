#pragma once

#include <vector>

#include "ledger/assessment.h"
#include "ledger/filling.h"
#include "ledger/observations.h"

namespace heapspy {

// Null unless the whole heap was walked.
const HeapCensus* census_of(const Observations& observed);

// True if that is known, and not just that no block was sampled.
bool has_allocated_nothing(const Observations& observed);

// Judges each site by all that was observed: its samples, the scan, and the size of the process.
std::vector<Assessment> assess_sites(const Observations& observed, const FillingGrowth& filling);

}  // namespace heapspy
