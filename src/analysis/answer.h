#pragma once

#include "analysis/evidence.h"

namespace heapspy {

// Gives each site of the evidence's report its verdict and rate, and returns those that leak, one
// list for each owner.
std::vector<std::vector<std::size_t>> judge_sites(Evidence& evidence);

// Completes that report: verdicts, findings, blame and diagnosis. The ledger's sites keep their
// places, until `rank`.
void answer(Evidence& evidence);

}  // namespace heapspy
