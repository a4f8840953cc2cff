#pragma once

#include "base/holdings.h"
#include "holders/program_files.h"
#include "scan/scan.h"

namespace heapspy {

// After a scan of that heap. If memory runs short, the result has only a census; and if it is
// interrupted, only a notice.
Holdings find_holdings(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                       const ProgramFiles& program, const ScanProgress& progress);

}  // namespace heapspy
