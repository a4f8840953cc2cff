#pragma once

#include <memory>

#include "base/ids.h"
#include "unwind/stack_memory.h"
#include "unwind/unwind_tables.h"

struct unw_addr_space;

namespace heapspy {

// One step at a time with libunwind-ptrace. Three of its accessors are replaced, since the
// originals read a word with each system call, need the thread in a ptrace stop, and look files up
// by path in heapspy's own root.
class Stepper {
 public:
  explicit Stepper(Pid pid);

  StepOutcome step(FrameState& frame, StackMemory& stack, const UnwindTables& tables);
  void forget_all();

 private:
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space*)> space_;
  std::unique_ptr<void, void (*)(void*)> ptrace_context_;
};

}  // namespace heapspy
