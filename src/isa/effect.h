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
  Address target;   // Of a call, a jump or a branch that names it.
  Address pointer;  // Or where the target is kept, if that is a fixed place.
  Condition condition = Condition::other;

  std::bitset<Registers::count> read;  // As values.
  std::bitset<Registers::count> addressing;
  std::bitset<Registers::count> written;
  std::optional<WordPlace> destination;  // Of a copy or a store.
  std::optional<WordPlace> source;       // Of a copy.
  // Compared with zero, for the flags or for this instruction's own branch.
  std::optional<WordPlace> tested;
  bool sets_flags = false;

  // The destination becomes this register plus a constant or, with `keeps`, may become it.
  std::optional<unsigned> adjusted;
  bool keeps = false;  // The destination may still point into what it did.
  // Memory of any width.
  std::optional<WordPlace> loaded;
  std::optional<WordPlace> stored;
  // A whole word that moves between a register and memory, or an address that is worked out.
  struct Transfer {
    enum class Kind : std::uint8_t { load, store, address };

    Kind kind = Kind::load;
    unsigned value = 0;            // The register.
    std::optional<unsigned> base;  // Without one, the offset is from address 0.
    std::optional<unsigned> index;
    std::uint64_t offset = 0;
  };
  std::optional<Transfer> transfer;
  bool may_decrement = false;
  bool is_padding = false;
};

// Empty if the code does not start with an instruction, and always on 32-bit ARM.
std::optional<Effect> decode_effect(ByteView code, Address address);

}  // namespace heapspy
