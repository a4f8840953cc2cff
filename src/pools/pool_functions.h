#pragma once

#include <span>

#include "base/pool.h"
#include "symbols/debug_files.h"
#include "target/target.h"

namespace heapspy {

// Sets the functions that take a pool's slots from its free list and put them back, if both can be
// found. `calls` are those that made one of its blocks, from the allocator's caller outwards.
void find_pool_functions(Target& target, DebugFiles& debug_files, std::span<const Address> calls,
                         Pool& pool);

}  // namespace heapspy
