#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "unwind/backtrace.h"
#include "unwind/code_map.h"
#include "unwind/rule_cache.h"
#include "unwind_arch/stepper.h"

namespace heapspy {

// Registers and stack memory to a backtrace. The stepper takes the first step from each code
// address; where the unwind table gives a simple rule that agrees, later steps use the rule.
class Unwinder {
 public:
  Unwinder(Pid pid, CodeMap& code) : code_(code), stepper_(pid) {}

  // For unwind tables that have been stripped.
  void look_for_debug_files(DebugFileFinder find) { find_debug_file_ = std::move(find); }

  // The result is valid until the next call.
  const Backtrace& unwind(const Registers& registers, StackMemory& stack);

  // Slower, and with the registers that each frame still has. Innermost first.
  std::vector<FrameState> unwind_with_registers(const Registers& registers, StackMemory& stack);

  // For an address that has been unwound from, if a register plus constants leads to its caller.
  std::optional<Rule> simple_rule_at(Address pc);
  // If the frame at `pc` has a fixed size: how far above its stack pointer its return address is.
  std::optional<std::uint64_t> return_address_offset(Address pc);

  // Whether it is inside a function that has a table, as no pointer to a function is.
  bool may_return_to(Address pc);
  // For an address that has been unwound from.
  bool lacks_table(Address pc) { return rules_.find(pc).kind == Rule::Kind::no_table; }

 private:
  enum class Progress : std::uint8_t { going, complete, stuck, needs_all_registers };

  Progress walk(const Registers& registers, StackMemory& stack, bool use_rules);
  Rule follow_rules(FrameState& frame, StackMemory& stack);
  Progress step_slowly(FrameState& frame, StackMemory& stack);
  Progress step_by_table(FrameState& frame, StackMemory& stack, const UnwindTables& tables);
  Progress step_by_frame_pointer(FrameState& frame, StackMemory& stack);
  Progress step_along_chain(FrameState& frame, StackMemory& stack);
  const UnwindTables* tables_at(Address pc);
  void forget_unloaded_code();

  CodeMap& code_;
  unsigned generation_ = 0;
  DebugFileFinder find_debug_file_;
  Stepper stepper_;
  RuleCache rules_;
  std::map<ModuleId, UnwindTables> tables_;
  Backtrace trace_;
  std::size_t certain_depth_ = 0;
  Address certain_sp_;
};

}  // namespace heapspy
