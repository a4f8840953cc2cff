#include "unwind/unwinder.h"

namespace heapspy {
namespace {

using enum Rule::Kind;

// The three registers that rules speak of.
struct Position {
  std::uint64_t pc;
  std::uint64_t sp;
  std::uint64_t fp;

  bool operator==(const Position&) const = default;
};

Position position_of(const FrameState& frame) {
  const Registers& registers = frame.registers;
  return {registers.pc().value(), registers.sp().value(), registers.fp().value()};
}

// Every other register is then unknown.
void move_to(FrameState& frame, Position position) {
  frame.registers.values[Registers::program_counter] = position.pc;
  frame.registers.values[Registers::stack_pointer] = position.sp;
  frame.registers.values[Registers::frame_pointer] = position.fp;
  frame.known = 1ULL << Registers::program_counter | 1ULL << Registers::stack_pointer |
                1ULL << Registers::frame_pointer;
}

bool is_simple(Rule rule) {
  return rule.kind == from_stack_pointer || rule.kind == from_frame_pointer;
}

[[gnu::always_inline]] inline bool apply(Rule rule, Position& position, StackMemory& stack) {
  const std::uint64_t base = rule.kind == from_stack_pointer ? position.sp : position.fp;
  const Address end = Address(base) + rule.frame_end;
  std::uint64_t return_address = 0;
  std::uint64_t fp = position.fp;
  if (end.value() <= position.sp || !stack.read(end + rule.return_address, return_address) ||
      (rule.frame_pointer != 0 && !stack.read(end + rule.frame_pointer, fp))) {
    return false;
  }
  position = {instruction_at(Address(return_address)).value() - 1, end.value(), fp};
  return true;
}

constexpr Rule frame_pointer_chain{
    .frame_end = 16, .kind = from_frame_pointer, .frame_pointer = -16, .return_address = -8};

}  // namespace

const Backtrace& Unwinder::unwind(const Registers& registers, StackMemory& stack) {
  forget_unloaded_code();
  Progress end = walk(registers, stack, true);
  if (end == Progress::needs_all_registers) end = walk(registers, stack, false);
  trace_.complete = end == Progress::complete;
  // Frame pointers in code without a table are believed only if they lead to the start of the
  // thread.
  if (end != Progress::complete && end != Progress::going && certain_depth_ > 0) {
    trace_.depth = certain_depth_;
    trace_.last_sp = certain_sp_;
  }
  return trace_;
}

std::optional<Rule> Unwinder::simple_rule_at(Address pc) {
  forget_unloaded_code();
  const Rule rule = rules_.find(pc);
  return is_simple(rule) ? std::optional(rule) : std::nullopt;
}

std::vector<FrameState> Unwinder::unwind_with_registers(const Registers& registers,
                                                        StackMemory& stack) {
  decltype(FrameState::known) kept_by_calls;
  for (const auto number : Registers::callee_saved) kept_by_calls.set(number);
  kept_by_calls.set(Registers::stack_pointer).set(Registers::program_counter);
  std::vector<FrameState> frames;
  FrameState frame{registers, ~0ULL};
  do {
    frames.push_back(frame);
    if (frames.size() > 1) frames.back().known &= kept_by_calls;
  } while (frames.size() < Backtrace::deepest && step_slowly(frame, stack) == Progress::going);
  return frames;
}

Unwinder::Progress Unwinder::walk(const Registers& registers, StackMemory& stack, bool use_rules) {
  FrameState frame{registers, ~0ULL};
  trace_.depth = 0;
  trace_.crosses_signal = false;
  certain_depth_ = 0;
  Progress progress = Progress::going;
  while (progress == Progress::going) {
    const Rule last = use_rules ? follow_rules(frame, stack) : Rule{};
    trace_.last_sp = frame.registers.sp();
    if (trace_.depth == Backtrace::deepest) break;
    // Some ways of starting a thread end the chain with a return address of zero.
    if (!(frame.registers.pc() + 1)) return Progress::complete;
    trace_.stack_pointers.at(trace_.depth) = frame.registers.sp();
    trace_.addresses.at(trace_.depth++) = frame.registers.pc();
    // Where a rule has failed, the copy of the stack ends, and the stepper would do no better.
    progress = last.kind == outermost ? Progress::complete
               : is_simple(last)      ? Progress::stuck
                                      : step_slowly(frame, stack);
  }
  return progress;
}

// Goes as far as cached rules lead. Returns that of the frame which it has come to.
Rule Unwinder::follow_rules(FrameState& frame, StackMemory& stack) {
  Position position = position_of(frame);
  std::size_t depth = trace_.depth;
  Rule rule;
  while (depth < Backtrace::deepest) {
    const Address pc(position.pc);
    rule = rules_.find(pc);
    trace_.stack_pointers[depth] = Address(position.sp);
    if (!is_simple(rule) || !apply(rule, position, stack)) break;
    trace_.addresses[depth++] = pc;
  }
  if (depth != trace_.depth) move_to(frame, position);
  trace_.depth = depth;
  return rule;
}

Unwinder::Progress Unwinder::step_slowly(FrameState& frame, StackMemory& stack) {
  const Address pc = frame.registers.pc();
  const UnwindTables* const tables = tables_at(pc);
  Rule rule = rules_.find(pc);
  const bool is_new = rule.kind == unknown;
  if (is_new) {
    rule = tables != nullptr ? tables->rule_at(pc) : Rule{.kind = missing};
    if (rule.kind == missing && code_.is_code(pc)) rule.kind = no_table;
    // An address outside every module may belong to one that is still to be noticed.
    if (!is_simple(rule) && (tables != nullptr || rule.kind == no_table)) rules_.add(pc, rule);
  }
  if (rule.kind == outermost) return Progress::complete;

  if (rule.kind == no_table) return step_by_frame_pointer(frame, stack);
  if (rule.kind == chained) return step_along_chain(frame, stack);
  if (rule.kind == missing || tables == nullptr) return Progress::stuck;

  Position predicted = position_of(frame);
  const Progress progress = step_by_table(frame, stack, *tables);
  if (is_new && is_simple(rule) && progress == Progress::going) {
    const bool agrees = apply(rule, predicted, stack) && predicted == position_of(frame);
    rules_.add(pc, agrees ? rule : Rule{.kind = complex});
  }
  return progress;
}

Unwinder::Progress Unwinder::step_by_frame_pointer(FrameState& frame, StackMemory& stack) {
  if (certain_depth_ == 0) {
    certain_depth_ = trace_.depth;
    certain_sp_ = frame.registers.sp();
  }
  Position caller = position_of(frame);
  if (frame_record == FrameRecord::none || !apply(frame_pointer_chain, caller, stack) ||
      caller.pc + 1 == 0) {
    return Progress::stuck;
  }
  // This frame's end is then not known. The caller's own record tells where its frame lies.
  if (frame_record == FrameRecord::anywhere_in_frame) {
    const UnwindTables* const tables = tables_at(Address(caller.pc));
    const Rule rule = tables != nullptr ? tables->rule_at(Address(caller.pc)) : Rule{};
    if (rule.kind == from_stack_pointer) {
      if (rule.frame_pointer == 0) return Progress::stuck;
      caller.sp = caller.fp - rule.frame_pointer - rule.frame_end;
    }
  }
  move_to(frame, caller);
  return Progress::going;
}

// Another stack may lie anywhere, so only the return address can show that the step is sound.
Unwinder::Progress Unwinder::step_along_chain(FrameState& frame, StackMemory& stack) {
  Position caller = position_of(frame);
  caller.sp = 0;
  if (!apply(frame_pointer_chain, caller, stack) || !code_.is_code(Address(caller.pc)))
    return Progress::stuck;
  move_to(frame, caller);
  return Progress::going;
}

Unwinder::Progress Unwinder::step_by_table(FrameState& frame, StackMemory& stack,
                                           const UnwindTables& tables) {
  const StepOutcome outcome = stepper_.step(frame, stack, tables);
  if (outcome == StepOutcome::failed)
    return frame.known.all() ? Progress::stuck : Progress::needs_all_registers;
  trace_.crosses_signal |= outcome == StepOutcome::interrupted_code;
  return outcome == StepOutcome::outermost ? Progress::complete : Progress::going;
}

const UnwindTables* Unwinder::tables_at(Address pc) {
  const Module* const module = code_.module_at(pc);
  forget_unloaded_code();
  if (module == nullptr || !module->image) return nullptr;
  return &tables_.try_emplace(module->id, *module, find_debug_file_).first->second;
}

void Unwinder::forget_unloaded_code() {
  if (generation_ == code_.generation()) return;
  generation_ = code_.generation();
  rules_.clear();
  tables_.clear();
  stepper_.forget_all();
}

bool Unwinder::may_return_to(Address pc) {
  const UnwindTables* const tables = tables_at(pc);
  return tables != nullptr && tables->rule_at(pc - 1).kind != missing &&
         tables->function_at(pc).start != pc;
}

std::optional<std::uint64_t> Unwinder::return_address_offset(Address pc) {
  const Rule rule = rules_.find(pc);
  const std::int64_t offset = std::int64_t{rule.frame_end} + rule.return_address;
  if (rule.kind != from_stack_pointer || offset < 0) return std::nullopt;
  return offset;
}

}  // namespace heapspy
