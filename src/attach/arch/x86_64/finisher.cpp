#include "attach/finisher.h"

#include <cstddef>
#include <stdexcept>

#include "attach_arch/machine_state.h"
#include "isa_arch/assembler.h"

namespace heapspy {

const std::uint64_t Finisher::call_end = 14;

// Every system call leaves its return address in rcx, so that register is free for the way back.
std::optional<Bytes> Finisher::code(Address place, Address /*pc*/) {
  using enum Registers::Number;
  using x86::imm;
  using x86::reg;
  const auto field = [](std::size_t offset, std::uint16_t width = 8) {
    return x86::mem(reg(rsp), offset, width);
  };
  x86::Assembler code(place);
  x86::Assembler::Label done;
  code.data(signature);
  const Address again = code.here();
  code.mov(reg(ZYDIS_REGISTER_EAX), field(offsetof(Frame, call), 4));
  code.emit(ZYDIS_MNEMONIC_SYSCALL);
  const bool is_as_promised = code.here() == place + call_end;

  // An interrupted recvmmsg leaves this error in its socket, for the next call to get.
  code.emit(ZYDIS_MNEMONIC_CMP, {reg(rax), imm(static_cast<std::uint64_t>(-erestartsys))});
  code.branch(ZYDIS_MNEMONIC_JZ, again);
  code.emit(ZYDIS_MNEMONIC_TEST, {reg(rax), reg(rax)});
  code.branch(ZYDIS_MNEMONIC_JLE, done, ZYDIS_BRANCH_WIDTH_8);
  code.emit(ZYDIS_MNEMONIC_ADD, {field(offsetof(Frame, done)), reg(rax)});
  code.emit(ZYDIS_MNEMONIC_SUB, {field(offsetof(Frame, second_after)), reg(rax)});
  code.branch(ZYDIS_MNEMONIC_JNZ, done, ZYDIS_BRANCH_WIDTH_8);
  code.mov(reg(rsi), field(offsetof(Frame, second)));
  code.mov(reg(rdx), field(offsetof(Frame, second) + 8));
  code.jump(again);

  code.bind(done);
  std::size_t offset = offsetof(Frame, arguments);
  for (const auto number : {rdi, rsi, rdx, r10})
    code.mov(reg(number), field(std::exchange(offset, offset + 8)));
  code.mov(reg(rax), field(offsetof(Frame, done)));
  code.mov(reg(rcx), field(offsetof(Frame, pc)));
  code.emit(ZYDIS_MNEMONIC_PUSH, {field(offsetof(Frame, flags))});
  code.emit(ZYDIS_MNEMONIC_POPFQ);
  code.lea(reg(rsp), field(sizeof(Frame) + red_zone));
  code.emit(ZYDIS_MNEMONIC_JMP, {reg(rcx)}, ZYDIS_ATTRIB_HAS_NOTRACK);
  if (!is_as_promised || code.code().size() > size)
    throw std::logic_error("the finisher does not fit its layout");
  return code.code();
}

}  // namespace heapspy
