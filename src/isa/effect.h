#pragma once

#include <bitset>
#include <optional>

#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy {

// A register, or the word at an offset from where it points.
struct WordPlace {
  unsigned base = 0;
  std::optional<std::int64_t> offset;

  auto operator<=>(const WordPlace&) const = default;
};

// What one instruction does, as far as it takes to follow a pointer through a function.
struct Effect {
  enum class Flow : std::uint8_t { onward, call, jump, branch, computed_jump, leave, trap };
  enum class Condition : std::uint8_t { other, zero, not_zero };

  Address next;
  Flow flow = Flow::onward;
  Address target;  // Of a jump or a branch.
  Condition condition = Condition::other;

  std::bitset<Registers::count> written;
  std::optional<WordPlace> destination;  // Of a copy or a store.
  std::optional<WordPlace> source;       // Of a copy.
  // Compared with zero, for the flags or for this instruction's own branch.
  std::optional<WordPlace> tested;
  bool sets_flags = false;
};

// Empty if the code does not start with an instruction, and always on 32-bit ARM.
std::optional<Effect> decode_effect(ByteView code, Address address);

}  // namespace heapspy
