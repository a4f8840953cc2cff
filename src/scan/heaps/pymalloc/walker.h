#pragma once

#include "scan/heap_walker.h"

namespace heapspy {

// CPython's allocator for requests of up to 512 bytes. It is looked for only if the image has an
// interpreter.
extern const HeapKind pymalloc_heap;

}  // namespace heapspy
