#include "isa_arch/assembler.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "base/ids.h"

namespace heapspy::a64 {
namespace {

Instruction field(std::uint64_t value, int lowest, int bits) {
  if (value >> bits != 0) throw std::logic_error("an operand is out of range");
  return static_cast<Instruction>(value << lowest);
}

}  // namespace

bool within_reach(Address from, Address to) {
  constexpr std::uint64_t reach = (1U << 27) - 1024;
  return std::max(from, to) - std::min(from, to) < reach;
}

Instruction Assembler::distance_to(Address target, int bits) const {
  const auto steps = static_cast<std::int64_t>(target - here()) / 4;
  if (std::abs(steps) >> (bits - 1) != 0) throw std::logic_error("a branch is out of range");
  return static_cast<Instruction>(steps) & ((1U << bits) - 1);
}

void Assembler::set(Register to, std::uint64_t value) {
  emit(0xd2800000 | field(value & 0xffff, 5, 16) | to);
  for (Instruction part = 1; part < 4; ++part) {
    if (const std::uint64_t bits = value >> 16 * part & 0xffff)
      emit(0xf2800000 | part << 21 | field(bits, 5, 16) | to);
  }
}

void Assembler::set_to_address(Register to, Address place) {
  emit(0x10000000 | distance_to(place, 19) << 5 | to);
}

void Assembler::load_from(Register to, Address place) {
  emit(0x58000000 | distance_to(place, 19) << 5 | to);
}

void Assembler::add(Register to, Register from, std::int64_t amount) {
  constexpr Instruction in_pages = 1 << 22;
  const Instruction operation = (amount < 0 ? 0xd1000000 : 0x91000000) | to;
  const std::uint64_t size = std::abs(amount);
  if (size >> 12 != 0) {
    emit(operation | in_pages | field(size >> 12, 10, 12) | from << 5);
    if (size % 4096 == 0) return;
    from = to;
  }
  emit(operation | field(size % 4096, 10, 12) | from << 5);
}

void Assembler::add_atomically(Register address, std::int64_t amount, Register value,
                               Register status) {
  const Address again = here();
  emit(0xc85f7c00 | address << 5 | value);  // ldxr
  add(value, value, amount);
  emit(0xc8007c00 | status << 16 | address << 5 | value);   // stxr
  emit(0x35000000 | distance_to(again, 19) << 5 | status);  // cbnz
}

void Assembler::compare(Register left, std::uint64_t right) {
  emit(0xf1000000 | field(right, 10, 12) | left << 5 | zero);
}

void Assembler::compute(Operation operation, Register to, Register left, Register right,
                        Shift shift, unsigned bits) {
  emit(raw(operation) | raw(shift) | right << 16 | field(bits, 10, 6) | left << 5 | to);
}

void Assembler::multiply_add(Register to, Register left, Register right, Register addend) {
  emit(0x9b000000 | right << 16 | addend << 10 | left << 5 | to);
}

void Assembler::extract_bits(Register to, Register from, unsigned lowest, unsigned count) {
  emit(0xd3400000 | field(lowest, 16, 6) | field(lowest + count - 1, 10, 6) | from << 5 | to);
}

void Assembler::access(Access kind, Register value, Register base, std::uint64_t offset) {
  const std::uint64_t unit = kind == Access::load_byte   ? 1
                             : kind == Access::load_half ? 2
                                                         : word_size;
  if (offset % unit != 0) throw std::logic_error("an operand is not aligned");
  emit(raw(kind) | field(offset / unit, 10, 12) | base << 5 | value);
}

void Assembler::jump_if(Condition condition, Label& label) {
  use(label, 0x54000000 | raw(condition));
}

void Assembler::use(Label& label, Instruction branch) {
  label.uses_.push_back(code_.size());
  emit(branch);
}

void Assembler::bind(const Label& label) {
  for (const std::size_t offset : label.uses_) {
    Instruction branch = 0;
    std::memcpy(&branch, &code_[offset], sizeof branch);
    const bool is_conditional = (branch & 0x7c000000) != 0x14000000;
    branch |= field((code_.size() - offset) / instruction_size, is_conditional ? 5 : 0, 18);
    std::memcpy(&code_[offset], &branch, sizeof branch);
  }
}

}  // namespace heapspy::a64
