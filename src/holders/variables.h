#pragma once

#include "holders/program_files.h"
#include "holders/typed_walk.h"
#include "scan/heap.h"

namespace heapspy {

// Gives the walk each variable that debug information describes: globals, then each thread's, then
// those on the stacks from the outermost frame in. Returns the first rank that it has not used.
std::uint32_t add_variables(ProcessImage& image, const Heap& heap, const ProgramFiles& program,
                            ProgramTypes& types, TypedWalk& walk, const ScanProgress& progress);

}  // namespace heapspy
