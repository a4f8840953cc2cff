#pragma once

#include <vector>

#include "base/clock.h"
#include "base/ids.h"

namespace heapspy {

// Sites that keep more and more blocks, and whose stacks begin alike.
struct DropLead {
  std::vector<CodeLocation> calls;  // That they share, from the allocator's caller on.
  double kept_per_second = 0;
  double kept_share = 0;  // Of the blocks that they make.
  Seconds lifetime{};     // The mean, of those that are freed.
  std::vector<StackId> frees;
  std::vector<StackId> stacks;  // Those of its sites that hold the most.
  // Of other leads that allocate in the same place, and so may put their blocks in the same field.
  std::vector<StackId> relatives;
};

}  // namespace heapspy
