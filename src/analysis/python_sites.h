#pragma once

#include <vector>

#include "ledger/observations.h"
#include "report/report.h"

namespace heapspy {

inline bool mostly_awaits_collector(const SiteFate& fate) {
  return fate.uncollected_bytes > fate.checked_bytes / 2;
}

// Whether the cycles that await Python's collector are no more than usual.
bool collector_keeps_up(const ScanResult& scan);

// For each site that the scan checked, the bytes that the program is done with, and that Python is
// going to collect or to reuse.
std::vector<double> find_python_garbage(const Observations& observed);

// Says which sites hold garbage, and which may have the wrong line because of a free list. The
// report's sites are named, and still in the ledger's order.
void mark_python_sites(const Observations& observed, Report& report);

// Whether a finding may be on the wrong line because of a free list.
bool reuse_matters(const Report& report);

}  // namespace heapspy
