#pragma once

#include <memory>

#include "scan/heap_walker.h"
#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// The blocks that an allocator has made for itself and then dropped. They count as held.
using FindOwnLosses = std::function<std::vector<Address>(const BlockIndex&)>;

// The walker of a heap that has been surveyed. It refuses the heap if half of the records or more
// were broken. Memory whose record was, or that two records claim, is left out, and so is a root.
// A heap without slabs is an empty one, so a reader that finds no records has to set `is_unknown`.
std::unique_ptr<HeapWalker> make_slab_walker(SlabSurvey&& survey,
                                             FindOwnLosses find_own_losses = {});

}  // namespace heapspy
