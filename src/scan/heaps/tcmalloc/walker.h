#pragma once

#include "scan/heap_walker.h"

namespace heapspy {

extern const HeapKind tcmalloc_heap;

}  // namespace heapspy
