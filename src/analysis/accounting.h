#pragma once

#include <span>

#include "base/heap_census.h"
#include "base/process_figures.h"
#include "report/report.h"

namespace heapspy {

struct MemoryState {
  ResidentSplit split;
  const HeapCensus* heap = nullptr;
};

Report::Resident describe_resident(const MemoryState& state);
// The parts add up to the change in resident memory.
Report::Growth account_for_growth(const MemoryState& before, const MemoryState& after,
                                  std::span<const Report::Site> sites);

}  // namespace heapspy
