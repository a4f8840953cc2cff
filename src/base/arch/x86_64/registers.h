#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/register_set.h"

namespace heapspy {

inline constexpr std::uint64_t page_size = 4096;
// The bits of a pointer that are not free for tags.
inline constexpr std::uint64_t address_bits = (1ULL << 47) - 1;
// The C library's record of a thread starts at the thread pointer, with its own address. Below it
// lies the thread-local data, and then the stack.
inline constexpr bool control_block_ends_at_thread_pointer = false;

inline Address without_signature(Address pointer) {
  return pointer;
}

inline Address instruction_at(Address pointer) {
  return pointer;
}

struct RegisterNames {
  enum Number : std::uint8_t {
    // clang-format off
    rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip, count
    // clang-format on
  };
  static constexpr Number stack_pointer = rsp;
  static constexpr Number frame_pointer = rbp;
  static constexpr Number program_counter = rip;
  static constexpr Number result = rax;
  // Where a call leaves its return address, if it does not push it.
  static constexpr std::optional<Number> link = std::nullopt;
  static constexpr std::array arguments = {rdi, rsi, rdx, rcx, r8, r9};
  static constexpr std::array callee_saved = {rbx, rbp, r12, r13, r14, r15};
};

using Registers = RegisterSet<RegisterNames>;

}  // namespace heapspy
