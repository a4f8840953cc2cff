#pragma once

#include "holders/program_files.h"
#include "scan/heap.h"

namespace heapspy {

// Lets Python's objects be shown by the names that the program's files spell, or with
// `wants_contents` by any. The code in the heap lacks many: Python frees a module's top level, and
// the body of a class, once it has run them.
void learn_python_names(const ProcessImage& image, const Heap& heap, const ProgramFiles& program,
                        bool wants_contents, const ScanProgress& progress);

}  // namespace heapspy
