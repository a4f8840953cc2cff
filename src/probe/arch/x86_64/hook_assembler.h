#pragma once

#include "isa_arch/assembler.h"
#include "probe/stub/layout.h"

namespace heapspy::x86 {

// Counted from 1.
inline Operand argument(std::uint8_t position) {
  return reg(Registers::arguments.at(position - 1));
}

inline Operand frame(std::uint64_t offset) {
  return mem(reg(Registers::rsp), offset);
}

class HookAssembler : public Assembler {
 public:
  using Assembler::Assembler;

  void op(ZydisMnemonic mnemonic, Operand left, Operand right) { emit(mnemonic, {left, right}); }

  // The region is in r11.
  void branch_if_dormant(Label& label) {
    op(ZYDIS_MNEMONIC_CMP, mem(reg(Registers::r11), offsetof(stub::Region, own.armed), 1), imm(0));
    branch(ZYDIS_MNEMONIC_JZ, label);
  }
};

}  // namespace heapspy::x86
