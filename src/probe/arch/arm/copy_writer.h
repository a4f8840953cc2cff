#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>

#include "base_arch/registers.h"
#include "probe/code_patching.h"

namespace heapspy {

// Writes the copy of one instruction. Whatever depends on its own address is redone in ARM code,
// where any register can be loaded from a literal under any condition. ARMv5 can run all of it.
class CopyWriter {
 public:
  static constexpr std::uint32_t always = 14;

  CopyWriter(Address from, Address to) : from_(from), to_(to) {}

  Address from() const { return from_; }

  // Each instruction comes with the place in the real code that means the same.
  void emit_thumb(ByteView instruction, Address original) {
    equivalents_.push_back({here() + thumb_bit, original});
    code_.insert(code_.end(), instruction.begin(), instruction.end());
  }
  void emit_thumb(std::uint16_t instruction, Address original) {
    emit_thumb(bytes_of(instruction), original);
  }
  void emit_arm(std::uint32_t instruction, Address original) {
    equivalents_.push_back({here(), original});
    append(instruction);
  }

  // Takes 8 bytes, and a literal, if it starts on a word.
  void leave_thumb_for(Address target) {
    constexpr std::uint16_t nop = 0x46c0;
    constexpr std::uint16_t bx_pc = 0x4778;
    if (code_.size() % word_size != 0) emit_thumb(nop, target);
    emit_thumb(bx_pc, target);
    emit_thumb(nop, target);
    leave_for(target);
  }
  void leave_for(Address target) { load(Registers::program_counter, target, always, target); }

  // Until the last of the instructions that replace it, the original can simply start over.
  void set(std::uint32_t number, Address value, std::uint32_t condition = always) {
    load(number, value, condition, from_);
  }
  void branch(Address target, std::uint32_t condition = always) {
    set(Registers::program_counter, target, condition);
  }
  void load_literal(std::uint32_t number, Address literal, std::uint32_t condition = always) {
    set(number, literal, condition);
    emit_arm(condition << 28 | 0x05900000 | number << 16 | number << 12, from_);
  }
  void call_register(std::uint32_t number, Address next, std::uint32_t condition = always) {
    set(Registers::lr, next, condition);
    emit_arm(condition << 28 | 0x012fff10 | number, from_);
  }

  DisplacedCode finish(Address next) && {
    for (const auto& [use, value] : literals_) {
      // The pc reads as 8 ahead, and the sign has a bit of its own.
      const int distance = static_cast<int>(code_.size() - use) - 8;
      code_.at(use) = static_cast<std::uint8_t>(std::abs(distance));
      if (distance < 0) code_.at(use + 2) &= 0x7f;
      append(static_cast<std::uint32_t>(value.value()));
    }
    return {{from_, next}, std::move(code_), std::move(equivalents_)};
  }

 private:
  Address here() const { return to_ + code_.size(); }
  void append(std::uint32_t word) { std::ranges::copy(bytes_of(word), std::back_inserter(code_)); }
  void load(std::uint32_t number, Address value, std::uint32_t condition, Address original) {
    literals_.emplace_back(code_.size(), value);
    emit_arm(condition << 28 | 0x059f0000 | number << 12, original);
  }

  Address from_;
  Address to_;
  Bytes code_;
  std::vector<DisplacedCode::Equivalent> equivalents_;
  std::vector<std::pair<std::size_t, Address>> literals_;
};

template <typename Unit>
Unit instruction_in(ByteView code, std::size_t offset = 0) {
  Unit unit{};
  if (code.size() < offset + sizeof unit) throw Immovable("its code cannot be read");
  std::memcpy(&unit, &code[offset], sizeof unit);
  return unit;
}

constexpr std::int64_t sign_extend(std::uint32_t value, int bits) {
  return static_cast<std::int32_t>(value << (32 - bits)) >> (32 - bits);
}

[[noreturn]] inline void refuse_to_move(std::uint32_t instruction) {
  throw Immovable(fmt::format("it starts with {:x}, which cannot be moved", instruction));
}

// Each returns the place of the next instruction.
Address move_arm(ByteView code, CopyWriter& out);
Address move_thumb(ByteView code, CopyWriter& out);

}  // namespace heapspy
