#include "ledger/memory_gauge.h"

#include <algorithm>

namespace heapspy {

void MemoryGauge::read(Seconds now, const MemoryUsage& usage) {
  last = usage;
  if (!first) first = usage;
  most_grown = std::max(most_grown, last.anonymous - std::min(first->anonymous, last.anonymous));
  address_space.record(now, static_cast<double>(last.data), 0);
  anonymous.record(now, static_cast<double>(last.anonymous), 0);
}

}  // namespace heapspy
