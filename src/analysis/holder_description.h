#pragma once

#include "base/holdings.h"
#include "report/report.h"

namespace heapspy {

// Puts the holders and types that a scan has found into a report.

void add_holdings(const Holdings& holdings, Report::Scan& scan);
void add_holder(const SiteHolder& holder, Report::Site& site);
// Once the sites have their stacks. They are in the ledger's order.
void name_likely_sites(Report& report);
// Of two scans: which holders and types have changed, the most grown first.
void compare_holdings(const Report& older, const Report& newer, Report::Comparison& comparison);

}  // namespace heapspy
