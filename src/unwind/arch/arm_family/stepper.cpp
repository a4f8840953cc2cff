#include "unwind_arch/stepper.h"

namespace heapspy {

StepOutcome Stepper::step(FrameState& frame, StackMemory& stack, const UnwindTables& tables) {
  using enum FrameLayout::Saved::Where;
  const auto layout = tables.layout_at(frame.registers.pc());
  if (!layout || !layout->base || !frame.known[*layout->base]) return StepOutcome::failed;
  const Address end = Address(frame.registers.values.at(*layout->base)) + layout->frame_end;

  FrameState caller = frame;
  auto& values = caller.registers.values;
  for (std::size_t number = 0; number < values.size(); ++number) {
    const auto [where, offset] = layout->saved.at(number);
    if (where != unchanged)
      caller.known[number] = where == in_frame && stack.read(end + offset, values.at(number));
  }
  if (!caller.known[layout->return_column]) return StepOutcome::failed;
  if (layout->is_signal_frame) {
    if (!caller.known[Registers::stack_pointer]) return StepOutcome::failed;
    frame = caller;
    return StepOutcome::interrupted_code;
  }
  values[Registers::stack_pointer] = end.value();
  caller.registers = caller.registers.in_caller(Address(values.at(layout->return_column)));
  caller.known.set(Registers::stack_pointer)
      .set(Registers::program_counter)
      .reset(*Registers::link);
  // Only a leaf has no frame.
  if (end < frame.registers.sp() ||
      (end == frame.registers.sp() && caller.registers.pc() == frame.registers.pc())) {
    return StepOutcome::failed;
  }
  frame = caller;
  return StepOutcome::caller;
}

}  // namespace heapspy
