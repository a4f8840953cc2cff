#pragma once

#include <span>

#include "base/type_hint.h"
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

}  // namespace heapspy
