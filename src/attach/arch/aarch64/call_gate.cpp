#include "attach/call_gate.h"

#include <sys/auxv.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <stdexcept>

#include "isa/effect.h"
#include "isa_arch/assembler.h"

namespace heapspy {
namespace {

using a64::Assembler;
using enum Registers::Number;

// The gate keeps a descriptor, or a result, in the last.
constexpr std::array borrowed = {x0, x1, x2, x3, x4, x5, x8, x19};

void emit_call(Assembler& code, long call) {
  code.set(x8, call);
  code.emit(a64::system_call);
}

// Lets pending signals in, and leaves -EINTR in x19 if a handler ran.
void emit_signal_check(Assembler& code, Address mask, Address zero_timeout) {
  code.set(x0, 0);
  code.set(x1, 0);
  code.set_to_address(x2, zero_timeout);
  code.set_to_address(x3, mask);
  code.set(x4, sizeof(std::uint64_t));
  emit_call(code, SYS_ppoll);
  code.copy(x19, x0);
}

void emit_mask_restore(Assembler& code, Address mask) {
  code.set(x0, SIG_SETMASK);
  code.set_to_address(x1, mask);
  code.set(x2, 0);
  code.set(x3, sizeof(std::uint64_t));
  emit_call(code, SYS_rt_sigprocmask);
}

void emit_return(Assembler& code, const MachineState& original, Address saved) {
  code.add(x0, x19, EINTR);
  for (std::size_t index = 1; index < borrowed.size(); ++index)
    code.load_from(borrowed.at(index), saved + word_size * index);
  Assembler::Label handler_ran;
  if (original.restart() == Restart::same_call_unless_handled) code.jump_if_zero(x0, handler_ran);
  code.load_from(x0, saved);
  code.jump(original.pc());
  code.bind(handler_ran);
  code.add(x0, x0, -EINTR);
  code.jump(original.pc() + a64::instruction_size);
}

// A system call clears the SVE registers, and the gate has no room to keep them. The search ends
// with the thread's function, since a file's constants may come next, and look like any code.
bool may_be_using_sve(const MachineState& state, const MemoryReader& memory) {
  if (state.in_system_call() || (getauxval(AT_HWCAP) & HWCAP_SVE) == 0) return false;
  std::array<a64::Instruction, 256> nearby{};
  Address place = state.pc() - sizeof nearby / 2;
  memory.read_some(place, std::as_writable_bytes(std::span(nearby)));
  Address furthest = state.pc();
  for (const a64::Instruction code : nearby) {
    if ((code >> 25 & 15) == 2) return true;
    const Effect effect = decode_effect(bytes_of(code), place).value_or(Effect{});
    const bool stays_near = effect.target < state.pc() + sizeof nearby / 2;
    if (stays_near) furthest = std::max(furthest, effect.target);
    if (effect.flow == Effect::Flow::leave && place >= furthest) break;
    place = place + a64::instruction_size;
  }
  return false;
}

}  // namespace

// No register is left over for an indirect jump back.
bool CallGate::suits(Address place, const MachineState& original, const MemoryReader& memory) {
  return a64::within_reach(place, original.pc()) && !may_be_using_sve(original, memory);
}

CallGate::CallGate(Address place, const MachineState& original, std::uint64_t signal_mask)
    : original_(original) {
  const bool waits_for_signals = original.restart() == Restart::same_call_unless_handled;
  if (waits_for_signals) original_.set_restarts_by_hand(true);

  Assembler code(place);
  code.data(signature);
  const Address mask = code.here();
  code.data(bytes_of(signal_mask));
  const Address zero_timeout = code.here();
  code.data(bytes_of(timespec{}));
  const Address saved = code.here();
  for (const auto number : borrowed) code.data(bytes_of(original.general().values.at(number)));

  Assembler::Label tail;
  open_entry_ = code.here();
  code.emit(a64::system_call);
  code.copy(x19, x0);
  code.jump(tail);
  call_entry_ = code.here();
  code.emit(a64::system_call);

  code.bind(tail);
  tail_ = code.here();
  code.copy(x0, x19);
  emit_call(code, SYS_close);
  if (waits_for_signals) emit_signal_check(code, mask, zero_timeout);
  emit_mask_restore(code, mask);
  emit_return(code, original, saved);

  code_ = code.code();
  if (code_.size() > size) throw std::logic_error("the call gate has outgrown its space");
}

MachineState CallGate::leaving() const {
  MachineState state = original_;
  state.set_restarts_by_hand(false);
  state.cancels_call = true;
  state.regs.regs[x19] = ~0ULL;
  state.set_pc(tail_);
  return state;
}

MachineState CallGate::calling(long call, const CallArguments& arguments, int descriptor) const {
  MachineState state = leaving();
  state.set_pc(call_entry_);
  std::ranges::copy(arguments, std::begin(state.regs.regs));
  state.regs.regs[x8] = call;
  state.regs.regs[x19] = descriptor;
  return state;
}

}  // namespace heapspy
