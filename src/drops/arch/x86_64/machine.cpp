#include "drops/machine.h"

#include <array>

#include "isa/effect.h"
#include "isa_arch/disassembler.h"

namespace heapspy {
namespace {

std::uint64_t value_in(ZydisRegister name, const Registers& registers) {
  const auto number = x86::dwarf_number(name);
  return number ? registers.values.at(*number) : 0;
}

}  // namespace

// All of asm/perf_regs.h but the segment registers.
std::uint64_t sampled_register_mask() {
  return 0xff03ff;
}

SampledRegisters read_sampled_registers(std::span<const std::uint64_t> words) {
  using enum Registers::Number;
  constexpr auto flags = count;
  constexpr std::array order = {rax,   rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip,
                                flags, r8,  r9,  r10, r11, r12, r13, r14, r15};
  SampledRegisters state;
  for (std::size_t index = 0; index < std::min(order.size(), words.size()); ++index)
    (order.at(index) == flags ? state.flags : state.registers.values.at(order.at(index))) =
        words[index];
  return state;
}

// The opcode's last bit negates the condition that the three bits before it choose.
std::optional<bool> is_branch_taken(ByteView code, const SampledRegisters& state) {
  const auto instruction = x86::decode_instruction(code, state.registers.pc());
  const unsigned opcode = instruction ? instruction->decoded.opcode : 0;
  if (opcode >> 4 != 7 && opcode >> 4 != 8) return std::nullopt;
  const auto has = [&](std::uint64_t flag) { return (state.flags & flag) != 0; };
  const bool carry = has(ZYDIS_CPUFLAG_CF);
  const bool zero = has(ZYDIS_CPUFLAG_ZF);
  const bool less = has(ZYDIS_CPUFLAG_SF) != has(ZYDIS_CPUFLAG_OF);
  const std::array conditions = {
      has(ZYDIS_CPUFLAG_OF), carry, zero,        carry || zero, has(ZYDIS_CPUFLAG_SF),
      has(ZYDIS_CPUFLAG_PF), less,  less || zero};
  return conditions.at(opcode >> 1 & 7) != ((opcode & 1) != 0);
}

Address written_address(ByteView code, const Registers& registers) {
  const auto instruction = x86::decode_instruction(code, registers.pc());
  if (!instruction || instruction->operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY) return {};
  const auto& place = instruction->operands[0].mem;
  const Address base = place.base == ZYDIS_REGISTER_RIP ? instruction->end
                                                        : Address(value_in(place.base, registers));
  return base + value_in(place.index, registers) * place.scale + place.disp.value;
}

// A call's only operand is written as a store's first one is.
Address indirect_target(ByteView code, const Registers& registers, const MemoryReader& memory) {
  const auto instruction = x86::decode_instruction(code, registers.pc());
  if (instruction && instruction->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
    return Address(value_in(instruction->operands[0].reg.value, registers));
  return memory.read_pointer(written_address(code, registers));
}

}  // namespace heapspy
