#include "isa/effect.h"

#include <span>

#include "isa_arch/disassembler.h"

namespace heapspy {
namespace {

// Of a general register, or of the one that this is a part of.
std::optional<unsigned> dwarf_number(ZydisRegister name) {
  using enum Registers::Number;
  constexpr std::array by_encoding = {rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi,
                                      r8,  r9,  r10, r11, r12, r13, r14, r15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (ZydisRegisterGetClass(whole) != ZYDIS_REGCLASS_GPR64) return std::nullopt;
  return by_encoding.at(whole - ZYDIS_REGISTER_RAX);
}

std::optional<WordPlace> place_of(const ZydisDecodedOperand& operand) {
  if (operand.size != 8 * word_size) return std::nullopt;
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    if (const auto number = dwarf_number(operand.reg.value)) return WordPlace{*number};
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
             operand.mem.index == ZYDIS_REGISTER_NONE) {
    if (const auto base = dwarf_number(operand.mem.base))
      return WordPlace{*base, operand.mem.disp.value};
  }
  return std::nullopt;
}

Effect::Flow flow_of(const x86::Instruction& instruction) {
  using enum Effect::Flow;
  const ZydisInstructionCategory category = instruction.decoded.meta.category;
  if (category == ZYDIS_CATEGORY_CALL) return call;
  if (category == ZYDIS_CATEGORY_RET) return leave;
  if (category == ZYDIS_CATEGORY_COND_BR) return branch;
  if (category == ZYDIS_CATEGORY_UNCOND_BR)
    return instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? jump : computed_jump;
  return category == ZYDIS_CATEGORY_INTERRUPT || instruction.decoded.mnemonic == ZYDIS_MNEMONIC_UD2
             ? trap
             : onward;
}

Effect effect_of(const x86::Instruction& instruction) {
  Effect effect{.next = instruction.end, .flow = flow_of(instruction)};
  for (const auto& each :
       std::span(instruction.operands).first(instruction.decoded.operand_count)) {
    if (each.type != ZYDIS_OPERAND_TYPE_REGISTER ||
        (each.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0)
      continue;
    if (const auto number = dwarf_number(each.reg.value)) effect.written.set(*number);
    effect.sets_flags |= each.reg.value == ZYDIS_REGISTER_RFLAGS;
  }
  const ZydisDecodedOperand& first = instruction.operands[0];
  const ZydisDecodedOperand& second = instruction.operands[1];
  const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
  if (effect.flow == Effect::Flow::jump || effect.flow == Effect::Flow::branch)
    effect.target = instruction.end + first.imm.value.u;
  if (mnemonic == ZYDIS_MNEMONIC_JZ) effect.condition = Effect::Condition::zero;
  if (mnemonic == ZYDIS_MNEMONIC_JNZ) effect.condition = Effect::Condition::not_zero;
  if ((first.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) effect.destination = place_of(first);
  if (mnemonic == ZYDIS_MNEMONIC_MOV) effect.source = place_of(second);
  const bool is_with_zero = second.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && second.imm.value.u == 0;
  if ((mnemonic == ZYDIS_MNEMONIC_CMP && is_with_zero) ||
      (mnemonic == ZYDIS_MNEMONIC_TEST && place_of(first) == place_of(second)))
    effect.tested = place_of(first);
  return effect;
}

}  // namespace

std::optional<Effect> decode_effect(ByteView code, Address address) {
  const auto instruction = x86::decode_instruction(code, address);
  return instruction ? std::optional(effect_of(*instruction)) : std::nullopt;
}

}  // namespace heapspy
