#include "runtime_arch/code_facts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <cstdint>
#include "isa_arch/disassembler.h"

namespace heapspy {
namespace {

ZydisRegister whole_register(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER
             ? ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value)
             : ZYDIS_REGISTER_NONE;
}

bool is_register(const ZydisDecodedOperand& operand, ZydisRegister name) {
  return whole_register(operand) == name;
}

// Follows the registers that hold known addresses.
class LoadFinder {
 public:
  explicit LoadFinder(const MemoryReader& memory) : memory_(memory) {}

  void visit(const x86::Instruction& instruction) {
    const ZydisMnemonic mnemonic = instruction.decoded.mnemonic;
    has_returned_ = has_returned_ || mnemonic == ZYDIS_MNEMONIC_RET;
    if (has_returned_) return;
    known_[ZYDIS_REGISTER_RIP] = {.offset = instruction.end.value()};
    std::optional<Load> result;
    const std::span operands(instruction.operands.data(),
                             instruction.decoded.operand_count_visible);
    for (const ZydisDecodedOperand& operand : operands) {
      const auto place = place_of(operand);
      if (place && mnemonic == ZYDIS_MNEMONIC_LEA) result = place;
      if (!place || mnemonic == ZYDIS_MNEMONIC_LEA || mnemonic == ZYDIS_MNEMONIC_CALL ||
          (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) == 0)
        continue;
      loads_.push_back(*place);
      if (mnemonic == ZYDIS_MNEMONIC_MOV && place->base == Load::Base::none)
        result = {.offset = memory_.read_pointer(Address(place->offset)).value()};
    }
    if (mnemonic == ZYDIS_MNEMONIC_CALL) {
      const auto argument = known_.extract(ZYDIS_REGISTER_RDI);
      known_.clear();
      if (argument)
        known_[ZYDIS_REGISTER_RAX] = {Load::Base::thread_data, 0,
                                      Address(argument.mapped().offset)};
    } else if (!operands.empty() && (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
      known_.erase(whole_register(operands[0]));
      if (result) known_[whole_register(operands[0])] = *result;
    }
    known_[ZYDIS_REGISTER_NONE] = {};
  }

  const std::vector<Load>& loads() const { return loads_; }

 private:
  std::optional<Load> place_of(const ZydisDecodedOperand& operand) const {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.index != ZYDIS_REGISTER_NONE)
      return std::nullopt;
    const auto base = known_.find(operand.mem.base);
    if (base == known_.end()) return std::nullopt;
    Load place = base->second;
    place.offset += operand.mem.disp.value;
    if (operand.mem.segment == ZYDIS_REGISTER_FS) place.base = Load::Base::thread_pointer;
    return place;
  }

  const MemoryReader& memory_;
  std::map<ZydisRegister, Load> known_ = {{ZYDIS_REGISTER_NONE, {}}};
  std::vector<Load> loads_;
  bool has_returned_ = false;
};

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

std::vector<Load> find_loads(ByteView code, Address from, const MemoryReader& memory) {
  LoadFinder finder(memory);
  x86::for_each_instruction(
      code, from, [&](const x86::Instruction& instruction) { finder.visit(instruction); });
  return finder.loads();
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
