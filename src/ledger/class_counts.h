#pragma once

#include <span>

#include "ledger/assessment.h"

namespace heapspy {

// The heap is counted by size class before and after a watch. These hold the sites against that,
// and need both counts in the criteria.

// A site that grows while its size classes do not is replacing older blocks, and is left undecided.
void doubt_by_counts(const Ledger& ledger, const Criteria& criteria, std::span<Assessment> sites);

// Where only one site could have made the new blocks of a size without the samples showing it, the
// count is that site's figure.
void correct_by_counts(const Ledger& ledger, const Criteria& criteria, std::span<Assessment> sites);

// For a site whose growth may be the replacing of so many older bytes.
void leave_undecided(Assessment& site, double older_bytes, Seconds now);

}  // namespace heapspy
