#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/register_set.h"

namespace heapspy {

inline constexpr std::uint64_t page_size = 4096;
inline constexpr std::uint64_t address_bits = (1ULL << 32) - 1;
// The C library's record of a thread lies between the stack and the thread-local data.
inline constexpr bool control_block_ends_at_thread_pointer = true;

// A pointer to code has this bit if the code is Thumb.
inline constexpr std::uint64_t thumb_bit = 1;

inline Address without_signature(Address pointer) {
  return pointer;
}

inline Address instruction_at(Address pointer) {
  return Address(pointer.value() & ~thumb_bit);
}

struct RegisterNames {
  enum Number : std::uint8_t {
    // clang-format off
    r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, r11, r12, stack_pointer, lr, program_counter, count
    // clang-format on
  };
  // Each instruction set has its own. Programs mostly use the one that heapspy was built for.
#ifdef __thumb__
  static constexpr Number frame_pointer = r7;
#else
  static constexpr Number frame_pointer = r11;
#endif
  static constexpr Number result = r0;
  static constexpr std::optional<Number> link = lr;
  static constexpr std::array arguments = {r0, r1, r2, r3};
  static constexpr std::array callee_saved = {r4, r5, r6, r7, r8, r9, r10, r11};
};

using Registers = RegisterSet<RegisterNames>;

}  // namespace heapspy
