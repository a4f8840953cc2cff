#pragma once

#include "scan/heap_walker.h"

namespace heapspy {

extern const HeapKind jemalloc_heap;

}  // namespace heapspy
