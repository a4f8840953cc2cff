#include "attach/call_gate.h"

#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <stdexcept>

#include "isa_arch/assembler.h"

namespace heapspy {
namespace {

using x86::Assembler;
using x86::imm;
using x86::reg;
using enum Registers::Number;

constexpr std::uint64_t syscall_instruction_length = 2;

void emit_call(Assembler& code, long call) {
  code.mov(reg(ZYDIS_REGISTER_EAX), imm(call));
  code.emit(ZYDIS_MNEMONIC_SYSCALL);
}

// Lets pending signals in, and leaves -EINTR in rbx if a handler ran.
void emit_signal_check(Assembler& code, Address mask, Address zero_timeout) {
  code.mov(reg(ZYDIS_REGISTER_EDI), imm(0));
  code.mov(reg(ZYDIS_REGISTER_ESI), imm(0));
  code.lea(reg(rdx), x86::at(zero_timeout));
  code.lea(reg(r10), x86::at(mask));
  code.mov(reg(ZYDIS_REGISTER_R8D), imm(sizeof(std::uint64_t)));
  emit_call(code, SYS_ppoll);
  code.mov(reg(rbx), reg(rax));
}

void emit_mask_restore(Assembler& code, Address mask) {
  code.mov(reg(ZYDIS_REGISTER_EDI), imm(SIG_SETMASK));
  code.lea(reg(rsi), x86::at(mask));
  code.mov(reg(ZYDIS_REGISTER_EDX), imm(0));
  code.mov(reg(ZYDIS_REGISTER_R10D), imm(sizeof(std::uint64_t)));
  emit_call(code, SYS_rt_sigprocmask);
}

// Does by hand what the kernel would have done for an interrupted call.
void emit_return(Assembler& code, const MachineState& original) {
  const Registers saved = original.general();
  const auto restore = [&](Registers::Number number) {
    code.mov(reg(number), imm(saved.values.at(number)));
  };
  const Restart restart = original.restart();
  for (const auto number : {rdi, rsi, rdx, r8, r9, r10, r11}) restore(number);
  code.lea(reg(rcx), x86::mem(reg(rbx), EINTR));
  restore(rbx);

  Assembler::Label handler_ran;
  if (restart == Restart::same_call_unless_handled) {
    code.branch(ZYDIS_MNEMONIC_JRCXZ, handler_ran, ZYDIS_BRANCH_WIDTH_8);
  }
  restore(rcx);
  if (restart == Restart::none) {
    restore(rax);
    code.jump(original.pc());
    return;
  }
  code.mov(reg(rax),
           imm(restart == Restart::continuation ? SYS_restart_syscall : original.regs.orig_rax));
  code.jump(original.pc() - syscall_instruction_length);
  code.bind(handler_ran);
  code.mov(reg(rax), imm(static_cast<std::uint64_t>(-EINTR)));
  code.jump(original.pc());
}

}  // namespace

bool CallGate::suits(Address /*place*/, const MachineState& /*original*/,
                     const MemoryReader& /*memory*/) {
  return true;
}

CallGate::CallGate(Address place, const MachineState& original, std::uint64_t signal_mask)
    : original_(original) {
  Assembler code(place);
  code.data(signature);
  const Address mask = code.here();
  code.data(bytes_of(signal_mask));
  const Address zero_timeout = code.here();
  code.data(bytes_of(timespec{}));

  Assembler::Label tail;
  open_entry_ = code.here();
  code.emit(ZYDIS_MNEMONIC_SYSCALL);
  code.mov(reg(rbx), reg(rax));
  code.branch(ZYDIS_MNEMONIC_JMP, tail, ZYDIS_BRANCH_WIDTH_8);
  call_entry_ = code.here();
  code.emit(ZYDIS_MNEMONIC_SYSCALL);

  code.bind(tail);
  tail_ = code.here();
  code.mov(reg(rdi), reg(rbx));
  emit_call(code, SYS_close);
  if (original.restart() == Restart::same_call_unless_handled) {
    emit_signal_check(code, mask, zero_timeout);
  }
  emit_mask_restore(code, mask);
  emit_return(code, original);

  code_ = code.code();
  if (code_.size() > size) throw std::logic_error("the call gate has outgrown its space");
}

MachineState CallGate::leaving() const {
  MachineState state = original_;
  // Otherwise the kernel's restart logic would move the new pc.
  state.regs.orig_rax = ~0ULL;
  state.regs.rbx = ~0ULL;
  state.set_pc(tail_);
  return state;
}

MachineState CallGate::calling(long call, const CallArguments& arguments, int descriptor) const {
  MachineState state = leaving();
  state.set_pc(call_entry_);
  state.regs.rbx = descriptor;
  state.regs.rax = call;
  state.regs.rdi = arguments[0];
  state.regs.rsi = arguments[1];
  state.regs.rdx = arguments[2];
  state.regs.r10 = arguments[3];
  state.regs.r8 = arguments[4];
  state.regs.r9 = arguments[5];
  return state;
}

}  // namespace heapspy
