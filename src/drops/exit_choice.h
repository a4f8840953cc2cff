#pragma once

#include <optional>

#include "drops/exit_map.h"

namespace heapspy {

// Many branches go with the kept blocks: each earlier test of the same bad input, and each caller
// that passes the error on. This picks the one at which the block's way to a free is cut off.
std::optional<ExitMap::Choice> choose_exit(const ExitMap& map, const FollowedBlocks& blocks,
                                           const FreePaths& free_paths, ProgramCode& code);

}  // namespace heapspy
