#pragma once

#include <span>

#include "attach/memory_map.h"
#include "base/heap_census.h"
#include "report/report.h"

namespace heapspy {

// A process's resident memory, by what it is mapped as. heapspy's own is left out.
struct ResidentSplit {
  std::uint64_t files = 0;  // With shared memory.
  std::uint64_t stacks = 0;
  std::uint64_t anonymous = 0;  // All the rest, the heap included.
};

ResidentSplit split_resident(std::span<const MappingUsage> usage);

struct MemoryState {
  ResidentSplit split;
  const HeapCensus* heap = nullptr;
};

Report::Resident describe_resident(const MemoryState& state);
// The parts add up to the change in resident memory.
Report::Growth account_for_growth(const MemoryState& before, const MemoryState& after,
                                  std::span<const Report::Site> sites);

}  // namespace heapspy
