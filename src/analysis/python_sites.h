#pragma once

#include <vector>

#include "analysis/evidence.h"
#include "ledger/observations.h"

namespace heapspy {

// Python's cache of attribute names can hold this much, and so can the garbage in its young
// generations. A stale pointer on a free list can make as much look held.
inline constexpr double most_cached_by_python = 512 << 10;

bool has_python(const Observations& observed);

// For each of the ledger's sites: `garbage` or `interpreter` if the program is done with its
// blocks, and otherwise `line`.
std::vector<OwnerKind> find_python_owners(const Observations& observed);

// Says which sites may have the wrong line because of a free list. The report's sites are named,
// and still in the ledger's order.
void mark_recycled_sites(const Observations& observed, Report& report);

// Whether a finding may be on the wrong line because of a free list.
bool reuse_matters(const Report& report);

}  // namespace heapspy
