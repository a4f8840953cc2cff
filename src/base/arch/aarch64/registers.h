#pragma once

#include <unistd.h>

#include <array>
#include <cstdint>
#include <optional>

#include "base/register_set.h"

namespace heapspy {

// 4, 16 or 64 KiB, as the kernel was built.
inline const std::uint64_t page_size = getpagesize();
inline constexpr std::uint64_t address_bits = (1ULL << 48) - 1;
// The C library's record of a thread lies between the stack and the thread-local data.
inline constexpr bool control_block_ends_at_thread_pointer = true;

// A return address may be signed. The processor knows which bits hold the signature; on one that
// cannot sign, this instruction (xpaclri) does nothing.
inline Address without_signature(Address pointer) {
  register std::uint64_t link asm("x30") = pointer.value();
  asm("hint 7" : "+r"(link));
  return Address(link);
}

inline Address instruction_at(Address pointer) {
  return without_signature(pointer);
}

struct RegisterNames {
  enum Number : std::uint8_t {
    // clang-format off
    x0, x1, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14, x15, x16, x17, x18, x19, x20,
    x21, x22, x23, x24, x25, x26, x27, x28, x29, x30, stack_pointer, program_counter, count
    // clang-format on
  };
  static constexpr Number frame_pointer = x29;
  static constexpr Number result = x0;
  static constexpr std::optional<Number> link = x30;
  static constexpr std::array arguments = {x0, x1, x2, x3, x4, x5};
  static constexpr std::array callee_saved = {x19, x20, x21, x22, x23, x24,
                                              x25, x26, x27, x28, x29};
};

using Registers = RegisterSet<RegisterNames>;

}  // namespace heapspy
