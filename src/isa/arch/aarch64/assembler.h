#pragma once

#include <cstdint>
#include <vector>

#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy::a64 {

using Register = Registers::Number;
using Instruction = std::uint32_t;

inline constexpr std::size_t instruction_size = sizeof(Instruction);
inline constexpr Instruction system_call = 0xd4000001;
// An instruction takes number 31 for one or the other.
inline constexpr Register sp = Registers::stack_pointer;
inline constexpr Register zero = Registers::stack_pointer;

// True if a branch reaches from one to the other, with room to spare.
bool within_reach(Address from, Address to);

// Builds machine code for a known address. Every operation is on 64 bits.
class Assembler {
 public:
  // A place to branch forward to.
  class Label {
    friend Assembler;
    std::vector<std::size_t> uses_;
  };
  enum class Operation : Instruction {
    add = 0x8b000000,
    subtract = 0xcb000000,
    subtract_and_compare = 0xeb000000,
    exclusive_or = 0xca000000,
    inclusive_or = 0xaa000000,
  };
  enum class Shift : Instruction { left = 0, right = 1 << 22, rotate = 3 << 22 };
  enum class Access : Instruction {
    load = 0xf9400000,
    store = 0xf9000000,
    load_byte = 0x39400000,
    load_half = 0x79400000,
  };
  enum class Condition : Instruction {
    equal = 0,
    different = 1,
    not_lower = 2,
    lower = 3,
    not_higher = 9
  };

  explicit Assembler(Address origin) : origin_(origin) {}

  Address here() const { return origin_ + code_.size(); }
  const Bytes& code() const { return code_; }

  void emit(Instruction instruction) { data(bytes_of(instruction)); }
  void data(ByteView bytes) { code_.insert(code_.end(), bytes.begin(), bytes.end()); }

  // Takes up to four instructions.
  void set(Register to, std::uint64_t value);
  // Of a place within 1 MiB.
  void set_to_address(Register to, Address place);
  void load_from(Register to, Address place);
  void copy(Register to, Register from) { compute(Operation::inclusive_or, to, zero, from); }
  // Either may be the stack pointer. The flags stay.
  void add(Register to, Register from, std::int64_t amount);
  // To the word at `address`, with no ordering. It changes the last two.
  void add_atomically(Register address, std::int64_t amount, Register value, Register status);
  void compare(Register left, std::uint64_t right);
  void compute(Operation operation, Register to, Register left, Register right,
               Shift shift = Shift::left, unsigned bits = 0);
  void multiply_add(Register to, Register left, Register right, Register addend = zero);
  void extract_bits(Register to, Register from, unsigned lowest, unsigned count);
  void access(Access kind, Register value, Register base, std::uint64_t offset = 0);

  // The target has to be within reach.
  void call(Address target) { emit(0x94000000 | distance_to(target, 26)); }
  void jump(Address target) { emit(0x14000000 | distance_to(target, 26)); }
  void call(Register target) { emit(0xd63f0000 | target << 5); }
  void ret() { emit(0xd65f03c0); }
  void call(Label& label) { use(label, 0x94000000); }
  void jump(Label& label) { use(label, 0x14000000); }
  void jump_if(Condition condition, Label& label);
  void jump_if_zero(Register value, Label& label) { use(label, 0xb4000000 | value); }
  void jump_unless_zero(Register value, Label& label) { use(label, 0xb5000000 | value); }
  void bind(const Label& label);

 private:
  Instruction distance_to(Address target, int bits) const;
  void use(Label& label, Instruction branch);

  Address origin_;
  Bytes code_;
};

}  // namespace heapspy::a64
