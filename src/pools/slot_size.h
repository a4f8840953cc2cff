#pragma once

#include <optional>

#include "attach/process.h"
#include "base/range_set.h"

namespace heapspy {

// The size of the slots that a block is cut into, if it looks like a pool's: it has pointers at
// even distances, which lead to other slots among `blocks`. An array of strings has such pointers
// too, but each leads out of the block, or into its own element. Only resident pages are read.
std::optional<std::uint64_t> find_slot_size(const Process& process, AddressRange block,
                                            const RangeSet& blocks);

}  // namespace heapspy
