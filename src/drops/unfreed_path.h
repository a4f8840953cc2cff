#pragma once

#include <optional>

#include "drops/callees.h"
#include "drops/exit_map.h"

namespace heapspy {

// For a lead that keeps all its blocks, where there are no healthy ones to compare with. The code
// itself then has to show the drop: the pointer is followed from call to call along the path that
// is taken, and comes to an end.
std::optional<ExitMap::Choice> find_unfreed_path(const ExitMap& map, const FollowedBlocks& blocks,
                                                 Callees& callees);

}  // namespace heapspy
