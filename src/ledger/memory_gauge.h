#pragma once

#include <optional>

#include <cstdint>
#include "base/process_figures.h"
#include "ledger/history.h"

namespace heapspy {

// The size of the whole process over time, to hold the ledger's figures against.
struct MemoryGauge {
  std::optional<MemoryUsage> first;
  MemoryUsage last;
  std::uint64_t most_grown = 0;
  History anonymous;
  History address_space;

  void read(Seconds now, const MemoryUsage& usage);
};

}  // namespace heapspy
