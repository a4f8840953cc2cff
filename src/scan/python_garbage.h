#pragma once

#include "scan/heap.h"

namespace heapspy {

struct PythonGarbage {
  std::uint64_t bytes = 0;
  std::uint64_t objects = 0;
};

// Of the blocks that nothing reaches, marks those that Python's garbage collector will free as
// `uncollected`. It goes by the collector's own rule: an object whose count is no more than the
// references from other garbage is garbage. The rest stay unreached, since a count that is too high
// means a missing Py_DECREF, or a cycle through an object that the collector cannot see into.
PythonGarbage mark_python_garbage(const ProcessImage& image, Heap& heap,
                                  const ScanProgress& progress);

}  // namespace heapspy
