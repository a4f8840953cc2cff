#pragma once

#include <memory>

#include "scan/heap_walker.h"
#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// The walker of a heap that has been surveyed. It refuses the heap unless most of the records were
// sound. Memory whose record was not, or that two records claim, is left out, and so is a root.
std::unique_ptr<HeapWalker> make_slab_walker(SlabSurvey&& survey);

}  // namespace heapspy
