#pragma once

#include <functional>
#include <memory>

#include "base/holdings.h"
#include "holders/holder_sizes.h"
#include "holders/program_files.h"
#include "scan/scan.h"

namespace heapspy {

struct HeapModel;

// Takes over the model from which those holdings were made. It may throw as the scan does.
using ModelReceiver = std::function<void(std::unique_ptr<HeapModel>, const Holdings&)>;

// After a scan of that heap. If memory runs short, the result has only a census; and if it is
// interrupted, only a notice. With `earlier`, it says how the holders have grown since then.
Holdings find_holdings(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                       const ProgramFiles& program, const ScanProgress& progress,
                       const ModelReceiver& receiver = {}, const HolderSizes* earlier = nullptr);

// Only the sizes, for a later scan to compare with. Throws as the scan does.
HolderSizes count_holders(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                          const ProgramFiles& program, const ScanProgress& progress);

}  // namespace heapspy
