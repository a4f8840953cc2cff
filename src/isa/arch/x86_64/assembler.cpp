#include "isa_arch/assembler.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

namespace heapspy::x86 {
namespace {

ZydisEncoderRequest request_for(ZydisMnemonic mnemonic, std::initializer_list<Operand> operands) {
  ZydisEncoderRequest request{};
  request.machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
  request.mnemonic = mnemonic;
  request.operand_count = static_cast<ZyanU8>(operands.size());
  std::ranges::copy(operands, std::begin(request.operands));
  return request;
}

ZydisEncoderRequest branch_request(ZydisMnemonic mnemonic, Address target, ZydisBranchWidth width) {
  ZydisEncoderRequest request = request_for(mnemonic, {imm(target.value())});
  request.branch_type =
      width == ZYDIS_BRANCH_WIDTH_8 ? ZYDIS_BRANCH_TYPE_SHORT : ZYDIS_BRANCH_TYPE_NEAR;
  request.branch_width = width;
  return request;
}

}  // namespace

Operand reg(ZydisRegister name) {
  Operand operand{};
  operand.type = ZYDIS_OPERAND_TYPE_REGISTER;
  operand.reg.value = name;
  return operand;
}

Operand reg(Registers::Number number) {
  constexpr std::array names = {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX,
                                ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI,
                                ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RSP, ZYDIS_REGISTER_R8,
                                ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R10, ZYDIS_REGISTER_R11,
                                ZYDIS_REGISTER_R12, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R14,
                                ZYDIS_REGISTER_R15, ZYDIS_REGISTER_RIP};
  return reg(names.at(number));
}

Operand imm(std::uint64_t value) {
  Operand operand{};
  operand.type = ZYDIS_OPERAND_TYPE_IMMEDIATE;
  operand.imm.u = value;
  return operand;
}

Operand mem(Operand base, std::uint64_t displacement, std::uint16_t size) {
  return mem(base, reg(ZYDIS_REGISTER_NONE), 0, displacement, size);
}

Operand mem(Operand base, Operand index, std::uint8_t scale, std::uint64_t displacement,
            std::uint16_t size) {
  Operand operand{};
  operand.type = ZYDIS_OPERAND_TYPE_MEMORY;
  operand.mem = {base.reg.value, index.reg.value, scale, static_cast<ZyanI64>(displacement), size};
  return operand;
}

Operand at(Address address) {
  return mem(reg(Registers::rip), address.value());
}

bool within_reach(Address from, Address to) {
  constexpr std::uint64_t reach = (1ULL << 31) - 64;
  return std::max(from, to) - std::min(from, to) < reach;
}

void Assembler::encode(ZydisEncoderRequest request) {
  std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> buffer{};
  ZyanUSize length = buffer.size();
  if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstructionAbsolute(&request, buffer.data(), &length,
                                                          here().value()))) {
    throw std::logic_error(std::string("cannot encode ") +
                           ZydisMnemonicGetString(request.mnemonic));
  }
  data({buffer.data(), length});
}

void Assembler::emit(ZydisMnemonic mnemonic, std::initializer_list<Operand> operands,
                     ZydisInstructionAttributes prefixes) {
  ZydisEncoderRequest request = request_for(mnemonic, operands);
  request.prefixes = prefixes;
  encode(request);
}

void Assembler::branch(ZydisMnemonic mnemonic, Address target) {
  encode(branch_request(mnemonic, target, ZYDIS_BRANCH_WIDTH_32));
}

void Assembler::branch(ZydisMnemonic mnemonic, Label& label, ZydisBranchWidth width) {
  encode(branch_request(mnemonic, here(), width));
  label.uses_.push_back({code_.size(), width == ZYDIS_BRANCH_WIDTH_8 ? 1U : 4U});
}

void Assembler::bind(const Label& label) {
  for (const auto [end, width] : label.uses_) {
    const std::uint64_t distance = code_.size() - end;
    if (distance >> (8 * width - 1) != 0) throw std::logic_error("a branch is out of range");
    std::memcpy(&code_[end - width], &distance, width);
  }
}

void Assembler::jump(Address target) {
  if (within_reach(here(), target)) {
    branch(ZYDIS_MNEMONIC_JMP, target);
    return;
  }
  constexpr std::uint64_t indirect_jump_length = 6;
  emit(ZYDIS_MNEMONIC_JMP, {at(here() + indirect_jump_length)});
  data(bytes_of(target.value()));
}

}  // namespace heapspy::x86
