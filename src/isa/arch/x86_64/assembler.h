#pragma once

#include <Zydis/Zydis.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "base/address.h"
#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy::x86 {

using Operand = ZydisEncoderOperand;

Operand reg(ZydisRegister name);
Operand reg(Registers::Number number);
Operand imm(std::uint64_t value);
// [base + displacement]. With RIP as the base, the displacement is the absolute address.
Operand mem(Operand base, std::uint64_t displacement = 0, std::uint16_t size = 8);
// [base + index * scale + displacement]
Operand mem(Operand base, Operand index, std::uint8_t scale, std::uint64_t displacement,
            std::uint16_t size = 8);
Operand at(Address address);

// True if a 32-bit displacement reaches from one to the other, with room to spare.
bool within_reach(Address from, Address to);

// Builds machine code for a known address with Zydis's encoder.
class Assembler {
 public:
  // A place to branch forward to.
  class Label {
    friend Assembler;
    struct Use {
      std::size_t end;
      std::size_t width;
    };
    std::vector<Use> uses_;
  };

  explicit Assembler(Address origin) : origin_(origin) {}

  Address here() const { return origin_ + code_.size(); }
  const Bytes& code() const { return code_; }

  void emit(ZydisMnemonic mnemonic, std::initializer_list<Operand> operands = {},
            ZydisInstructionAttributes prefixes = 0);
  void mov(Operand to, Operand from) { emit(ZYDIS_MNEMONIC_MOV, {to, from}); }
  void lea(Operand to, Operand from) { emit(ZYDIS_MNEMONIC_LEA, {to, from}); }

  // Always the form with a 32-bit displacement.
  void branch(ZydisMnemonic mnemonic, Address target);
  void branch(ZydisMnemonic mnemonic, Label& label, ZydisBranchWidth width = ZYDIS_BRANCH_WIDTH_32);
  void bind(const Label& label);
  // Reaches any address, and changes no register or flag.
  void jump(Address target);

  void data(ByteView bytes) { code_.insert(code_.end(), bytes.begin(), bytes.end()); }

 private:
  void encode(ZydisEncoderRequest request);

  Address origin_;
  Bytes code_;
};

}  // namespace heapspy::x86
