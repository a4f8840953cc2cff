#include "isa/effect.h"

#include <span>

#include "isa_arch/disassembler.h"

namespace heapspy {
namespace {

using x86::dwarf_number;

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

void add_memory(Effect& effect, const x86::Instruction& instruction) {
  for (const auto& each :
       std::span(instruction.operands).first(instruction.decoded.operand_count_visible)) {
    if (each.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
    if (each.mem.base == ZYDIS_REGISTER_RIP && effect.flow != Effect::Flow::onward)
      effect.pointer = instruction.end + each.mem.disp.value;
    const auto base = dwarf_number(each.mem.base);
    for (const auto number : {base, dwarf_number(each.mem.index)}) {
      if (number) effect.addressing.set(*number);
    }
    if (!base || each.mem.index != ZYDIS_REGISTER_NONE) continue;
    const WordPlace place{*base, each.mem.disp.value};
    if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_LEA) effect.adjusted = *base;
    if ((each.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) effect.loaded = place;
    if ((each.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) effect.stored = place;
  }
}

void add_transfer(Effect& effect, const x86::Instruction& instruction) {
  using enum Effect::Transfer::Kind;
  const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
  if (mnemonic != ZYDIS_MNEMONIC_MOV && mnemonic != ZYDIS_MNEMONIC_LEA) return;
  const bool is_store = instruction.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
  const ZydisDecodedOperand& memory = instruction.operands[is_store ? 0 : 1];
  const auto value = place_of(instruction.operands[is_store ? 1 : 0]);
  if (memory.type != ZYDIS_OPERAND_TYPE_MEMORY || !value) return;
  const Address origin = memory.mem.base == ZYDIS_REGISTER_RIP ? instruction.end : Address();
  effect.transfer = {.kind = mnemonic == ZYDIS_MNEMONIC_LEA ? address
                             : is_store                     ? store
                                                            : load,
                     .value = value->base,
                     .base = origin ? std::nullopt : dwarf_number(memory.mem.base),
                     .index = dwarf_number(memory.mem.index),
                     .offset = (origin + memory.mem.disp.value).value()};
}

void add_arithmetic(Effect& effect, const x86::Instruction& instruction) {
  const ZydisDecodedOperand& second = instruction.operands[1];
  const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
  const bool has_constant = second.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  const bool adds = mnemonic == ZYDIS_MNEMONIC_ADD && has_constant;
  const bool subtracts = mnemonic == ZYDIS_MNEMONIC_SUB && has_constant;
  const bool may_move = instruction.decoded.meta.category == ZYDIS_CATEGORY_CMOV;
  effect.keeps = adds || subtracts || may_move;
  if (may_move && second.type == ZYDIS_OPERAND_TYPE_REGISTER)
    effect.adjusted = dwarf_number(second.reg.value);
  effect.may_decrement = mnemonic == ZYDIS_MNEMONIC_DEC || mnemonic == ZYDIS_MNEMONIC_XADD ||
                         (adds && second.imm.value.s == -1) ||
                         (subtracts && second.imm.value.s == 1) ||
                         (mnemonic == ZYDIS_MNEMONIC_LEA && second.mem.disp.value == -1);
}

Effect effect_of(const x86::Instruction& instruction) {
  Effect effect{.next = instruction.end, .flow = flow_of(instruction)};
  for (const auto& each :
       std::span(instruction.operands).first(instruction.decoded.operand_count)) {
    if (each.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
    const auto number = dwarf_number(each.reg.value);
    if (number && (each.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) effect.read.set(*number);
    if ((each.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
    if (number) effect.written.set(*number);
    effect.sets_flags |= each.reg.value == ZYDIS_REGISTER_RFLAGS;
  }
  const ZydisDecodedOperand& first = instruction.operands[0];
  const ZydisDecodedOperand& second = instruction.operands[1];
  const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
  if (first.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && first.imm.is_relative != 0)
    effect.target = instruction.end + first.imm.value.u;
  if (mnemonic == ZYDIS_MNEMONIC_JZ) effect.condition = Effect::Condition::zero;
  if (mnemonic == ZYDIS_MNEMONIC_JNZ) effect.condition = Effect::Condition::not_zero;
  if ((first.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) effect.destination = place_of(first);
  if (mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVQ)
    effect.source = place_of(second);
  const bool is_with_zero = second.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && second.imm.value.u == 0;
  if ((mnemonic == ZYDIS_MNEMONIC_CMP && is_with_zero) ||
      (mnemonic == ZYDIS_MNEMONIC_TEST && place_of(first) == place_of(second)))
    effect.tested = place_of(first);
  effect.is_padding = mnemonic == ZYDIS_MNEMONIC_NOP;
  if (!effect.is_padding) add_memory(effect, instruction);
  add_transfer(effect, instruction);
  add_arithmetic(effect, instruction);
  return effect;
}

}  // namespace

std::optional<Effect> decode_effect(ByteView code, Address address) {
  const auto instruction = x86::decode_instruction(code, address);
  return instruction ? std::optional(effect_of(*instruction)) : std::nullopt;
}

}  // namespace heapspy
