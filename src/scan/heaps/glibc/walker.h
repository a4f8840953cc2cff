#pragma once

#include "scan/heap_walker.h"

namespace heapspy {

extern const HeapKind glibc_heap;

}  // namespace heapspy
