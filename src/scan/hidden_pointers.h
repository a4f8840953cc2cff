#pragma once

#include "scan/reachability.h"

namespace heapspy {

// Looks for the pointers that marking does not see, because it takes more work to find them: those
// in shared pages that the process has not mapped, and those that are kept as a distance from their
// own place. It marks what they reach, and lists them in the heap. With no unreached block, it
// reads nothing.
//
// Returns how many bytes of shared memory could not be read.
std::uint64_t follow_hidden_pointers(const ProcessImage& image, Heap& heap,
                                     Reachability& reachability, const ScanProgress& progress);

}  // namespace heapspy
