#pragma once

#include <vector>

#include "base/drop_lead.h"
#include "ledger/observations.h"

namespace heapspy {

// Where the search for drops should look, the fastest growth first. A lead that several callers
// share comes before those for each of them.
std::vector<DropLead> find_drop_leads(const Observations& observed, Seconds now,
                                      std::size_t most_calls);

}  // namespace heapspy
