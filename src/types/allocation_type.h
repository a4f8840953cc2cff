#pragma once

#include <span>
#include <vector>

#include "types/program_types.h"

namespace heapspy {

// What the code that allocated a block takes it for: the nearest frame's types first, and within a
// frame the largest, since a pointer to a first member is the same pointer. The stack is innermost
// first, from the allocator's caller. The block's size and contents have yet to be checked.
std::vector<const Type*> find_allocation_types(ProgramTypes& types,
                                               std::span<const Address> return_addresses);

// How many of the first calls lie inside an allocator of the program's own: up to the last
// function that takes a number and returns raw memory. 0 if there is none.
std::uint32_t count_allocator_calls(ProgramTypes& types, std::span<const Address> return_addresses);

}  // namespace heapspy
