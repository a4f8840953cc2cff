#pragma once

#include "scan/heap_walker.h"

namespace heapspy {

extern const HeapKind mimalloc_heap;

}  // namespace heapspy
