#pragma once

#include "scan/heap_walker.h"

namespace heapspy {

extern const HeapKind musl_heap;

}  // namespace heapspy
