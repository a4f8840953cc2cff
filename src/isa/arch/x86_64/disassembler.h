#pragma once

#include <Zydis/Zydis.h>

#include <array>

#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy::x86 {

struct Instruction {
  ZydisDecodedInstruction decoded{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  Address end;
};

// Of a general register, or of the one that this is a part of.
inline std::optional<unsigned> dwarf_number(ZydisRegister name) {
  using enum Registers::Number;
  constexpr std::array by_encoding = {rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi,
                                      r8,  r9,  r10, r11, r12, r13, r14, r15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (ZydisRegisterGetClass(whole) != ZYDIS_REGCLASS_GPR64) return std::nullopt;
  return by_encoding.at(whole - ZYDIS_REGISTER_RAX);
}

// Empty if the code does not start with one.
inline std::optional<Instruction> decode_instruction(ByteView code, Address address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Instruction instruction;
  if (code.empty() ||
      !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &instruction.decoded,
                                           instruction.operands.data())))
    return std::nullopt;
  instruction.end = address + instruction.decoded.length;
  return instruction;
}

// Stops at the first bytes that are no instruction.
template <typename Visit>
void for_each_instruction(ByteView code, Address from, const Visit& visit) {
  while (const auto next = decode_instruction(code, from)) {
    code = code.subspan(next->decoded.length);
    from = next->end;
    visit(*next);
  }
}

}  // namespace heapspy::x86
