#pragma once

#include <array>
#include <map>
#include <span>

#include "unwind/backtrace.h"
#include "unwind/code_map.h"
#include "unwind/libunwind_stepper.h"
#include "unwind/rule_cache.h"

namespace heapspy {

// Registers and stack memory to a backtrace. libunwind takes the first step from each code
// address; where the unwind table gives a simple rule that agrees, later steps use the rule.
class Unwinder {
 public:
  Unwinder(Pid pid, CodeMap& code) : code_(code), libunwind_(pid) {}

  // The result is valid until the next call.
  const Backtrace& unwind(const Registers& registers, StackMemory& stack);

  // If the frame at `pc` has a fixed size: how far above its stack pointer its return address is.
  std::optional<std::uint64_t> return_address_offset(Address pc);

 private:
  enum class Progress : std::uint8_t { going, complete, stuck, needs_all_registers };

  Progress walk(const Registers& registers, StackMemory& stack, bool use_rules);
  bool follow_rules(FrameState& frame, StackMemory& stack);
  Progress step_slowly(FrameState& frame, StackMemory& stack);
  Progress step_with_libunwind(FrameState& frame, StackMemory& stack, const UnwindTables& tables);
  const UnwindTables* tables_at(Address pc);
  void forget_unloaded_code();

  CodeMap& code_;
  unsigned generation_ = 0;
  LibunwindStepper libunwind_;
  RuleCache rules_;
  std::map<ModuleId, UnwindTables> tables_;
  Backtrace trace_;
  std::size_t certain_depth_ = 0;
  Address certain_sp_;
};

}  // namespace heapspy
