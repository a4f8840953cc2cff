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
  // Its own stacks, and others that grow and allocate in the same place. Those may put their blocks
  // in the same field.
  std::vector<StackId> relatives;
};

}  // namespace heapspy
