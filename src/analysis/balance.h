#pragma once

// Each process's books: what it grew by, and what its sites and the scan make of that. The
// diagnosis, the headline's words and the gate all read the result, so they cannot disagree.

#include "report/report.h"

namespace heapspy {

// Completes every process's balance, and sets its diagnosis from that.
void diagnose(Report& report);

// Sets the balances again, for a report that has been read, merged or suppressed. A diagnosis
// stays, unless it rested on findings that are now suppressed.
void rebalance(Report& report);

}  // namespace heapspy
