#pragma once

#include <vector>

#include "analysis/evidence.h"
#include "ledger/observations.h"

namespace heapspy {

// Memory from before the attach, whose pages are being touched for the first time.
struct OlderRange {
  AddressRange range;
  Series touched;
  bool is_block = false;  // Of the heap, rather than a mapping.
  SiteHolder holder;
};

// Gives the ledger's sites their series of touched pages. Returns the older ranges that keep
// filling, and that no site has taken over from.
std::vector<OlderRange> add_touched_pages(const Observations& observed, Evidence& evidence);

}  // namespace heapspy
