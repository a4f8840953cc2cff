#pragma once

#include <optional>

#include "drops/callees.h"
#include "drops/exit_map.h"

namespace heapspy {

// For a lead that keeps all its blocks, where there are no healthy ones to compare with. The code
// itself then has to show the drop: the block never leaves one function, which frees it on some
// path, but not on the one that is taken.
std::optional<ExitMap::Choice> find_unfreed_path(const ExitMap& map, Callees& callees);

}  // namespace heapspy
