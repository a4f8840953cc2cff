#pragma once

#include <functional>

#include "attach/process.h"
#include "base/range_set.h"

namespace heapspy {

// A process can have shared memory in which there are pointers to its blocks, and no page table
// entries: a fork does not copy those, and swapping removes them. Reading such a page through the
// process would map it, and would make one where there is none. So it is read from the memory's own
// file or, without the privilege for that, from an ancestor that has it mapped.
//
// Calls visit(address, bytes) for what `mapping` has outside `occupied`. Returns how many bytes
// could not be read, and may hold something.
std::uint64_t read_unmapped_pages(const Process& process, const MappingUsage& mapping,
                                  const RangeSet& occupied,
                                  const std::function<void(Address, ByteView)>& visit);

}  // namespace heapspy
