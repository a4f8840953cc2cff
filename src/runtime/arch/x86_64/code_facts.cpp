#include "runtime_arch/code_facts.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <cstdint>
#include "isa_arch/disassembler.h"

namespace heapspy {
namespace {

bool is_register(const ZydisDecodedOperand& operand, ZydisRegister name) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
         ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value) == name;
}

}  // namespace

std::vector<CallInstruction> find_calls(ByteView code, Address from) {
  std::vector<CallInstruction> calls;
  std::optional<std::uint64_t> argument;
  x86::for_each_instruction(code, from, [&](const x86::Instruction& instruction) {
    const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
    const ZydisDecodedOperand& first = instruction.operands[0];
    const ZydisDecodedOperand& second = instruction.operands[1];
    if (mnemonic == ZYDIS_MNEMONIC_CALL) {
      const bool is_direct = first.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
      calls.push_back({instruction.end, is_direct ? instruction.end + first.imm.value.s : Address(),
                       std::exchange(argument, {})});
    } else if (is_register(first, ZYDIS_REGISTER_RSI) &&
               (first.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
      argument.reset();
      if (mnemonic == ZYDIS_MNEMONIC_XOR && is_register(second, ZYDIS_REGISTER_RSI)) argument = 0;
      if (mnemonic == ZYDIS_MNEMONIC_MOV && second.type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        argument = second.imm.value.u;
    }
  });
  return calls;
}

std::vector<Address> find_addresses_taken(ByteView code, Address from) {
  std::vector<Address> addresses;
  x86::for_each_instruction(code, from, [&](const x86::Instruction& instruction) {
    const ZydisDecodedOperand& source = instruction.operands[1];
    if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_LEA && source.mem.base == ZYDIS_REGISTER_RIP)
      addresses.push_back(instruction.end + source.mem.disp.value);
    // In a program that is not position-independent.
    if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
        source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
      addresses.emplace_back(source.imm.value.u);
  });
  return addresses;
}

bool starts_by_testing_fourth_argument(ByteView code) {
  constexpr std::size_t start = 32;
  std::optional<bool> is_so;
  x86::for_each_instruction(code.first(std::min(start, code.size())), {},
                            [&](const x86::Instruction& instruction) {
                              if (is_so || instruction.decoded.mnemonic != ZYDIS_MNEMONIC_TEST)
                                return;
                              is_so = is_register(instruction.operands[0], ZYDIS_REGISTER_RCX) &&
                                      instruction.operands[0].size == 64;
                            });
  return is_so.value_or(false);
}

bool ends_in_call_through_pointer(ByteView code) {
  constexpr std::size_t length = 6;
  if (code.size() < length) return false;
  const ByteView last = code.last(length);
  const bool is_direct = last[1] == 0xe8;
  const bool is_through_linker_table = last[0] == 0xff && last[1] == 0x15;
  return !is_direct && !is_through_linker_table;
}

}  // namespace heapspy
