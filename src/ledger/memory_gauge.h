#pragma once

#include <optional>

#include <cstdint>
#include "base/process_figures.h"
#include "ledger/trend.h"

namespace heapspy {

// The size of the whole process over time, to hold the ledger's figures against.
struct MemoryGauge {
  std::optional<MemoryUsage> first;
  MemoryUsage last;
  std::uint64_t most_grown = 0;
  History anonymous;
  History address_space;

  void read(Seconds now, const MemoryUsage& usage);

  // The most that it has grown by, in memory or in address space.
  std::optional<double> bytes_grown(Seconds now) const;
  // Set if its anonymous memory keeps rising.
  std::optional<Growth> growth(Seconds now) const;
};

}  // namespace heapspy
