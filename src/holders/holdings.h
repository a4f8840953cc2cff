#pragma once

#include <span>

#include "base/holdings.h"
#include "base/type_hint.h"
#include "scan/scan.h"
#include "symbols/debug_files.h"
#include "unwind/code_map.h"

namespace heapspy {

// The files of a process. Nothing else may use these meanwhile: libelf is not safe for that.
struct ProgramFiles {
  Pid pid{};
  std::vector<const Module*> modules;
  CodeMap& code;
  DebugFiles& debug_files;
  std::span<const TypeHint> hints;
};

// After a scan of that heap. If memory runs short, the result has only a census; and if it is
// interrupted, only a notice.
Holdings find_holdings(ProcessImage& image, const Heap& heap, const ScanRequest& request,
                       const ProgramFiles& program, const ScanProgress& progress);

}  // namespace heapspy
