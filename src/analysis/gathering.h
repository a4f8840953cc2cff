#pragma once

#include "analysis/evidence.h"
#include "ledger/observations.h"

namespace heapspy {

// Null unless the whole heap was walked.
const HeapCensus* census_of(const Observations& observed);

// True if that is known, and not just that no block was sampled.
bool has_allocated_nothing(const Observations& observed);

// Turns the ledger and the scan into evidence. Its report has only the sites' figures, and no
// names.
Evidence gather_figures(const Observations& observed);

// Whether any site, or all of them together, keeps rising. That is worth a closer look.
bool is_anything_rising(const Observations& observed);

Report::Curve curve_of(const Series& series);

}  // namespace heapspy
