#pragma once

#include "base/ids.h"
#include "unwind/stack_memory.h"
#include "unwind/unwind_tables.h"

namespace heapspy {

// One step at a time, by the frame's layout. libunwind 1.6 will not do here: it fails on signed
// return addresses, reads no .debug_frame of another process, and guesses where it has no table.
class Stepper {
 public:
  explicit Stepper(Pid /*pid*/) {}

  static StepOutcome step(FrameState& frame, StackMemory& stack, const UnwindTables& tables);
  static void forget_all() {}
};

}  // namespace heapspy
