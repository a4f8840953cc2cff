#pragma once

#include <map>
#include <vector>

#include "ledger/observations.h"
#include "symbols/debug_files.h"
#include "target/target.h"

namespace heapspy {

// Looks into the first large blocks of each site, and keeps the pools among them in the
// observations. A new block shows its slots best, since most of them are still on the free list.
class PoolSearch {
 public:
  PoolSearch(Observations& observed, Target& target, DebugFiles& debug_files)
      : observed_(observed), target_(target), debug_files_(debug_files) {}

  // It has to see each sample.
  void note(const Allocated& sample);
  // Looks at the blocks that have come since, and are still there.
  void look();
  // For a report. It may take a tenth of a second for each pool, which the watch cannot spare.
  void find_functions();

 private:
  struct Site {
    std::vector<AddressRange> waiting;
    std::vector<AddressRange> seen;
    std::map<std::uint64_t, std::uint32_t> blocks_by_slot_size;
  };

  void note_slot_size(StackId stack, Site& site, std::uint64_t size);

  Observations& observed_;
  Target& target_;
  DebugFiles& debug_files_;
  std::map<StackId, Site> sites_;
};

}  // namespace heapspy
