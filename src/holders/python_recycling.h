#pragma once

#include "holders/graph.h"
#include "scan/heap.h"

namespace heapspy {

// CPython keeps free lists of some things. Such a block goes to a new object without passing the
// allocator, so the line that allocated it may not be the one that keeps it.
enum class Recycling : std::uint8_t { none, object, dict_keys };

Recycling find_recycling(const PythonObjects& objects, const HeapGraph& graph, Node cell,
                         std::uint64_t requested_size);

}  // namespace heapspy
