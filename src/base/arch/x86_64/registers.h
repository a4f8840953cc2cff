#pragma once

#include <array>
#include <cstdint>

#include "base/address.h"

namespace heapspy {

inline constexpr std::uint64_t page_size = 4096;

// The general registers, by their DWARF numbers.
struct Registers {
  enum Number : std::uint8_t {
    // clang-format off
    rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip, count
    // clang-format on
  };
  static constexpr Number stack_pointer = rsp;
  static constexpr Number frame_pointer = rbp;
  static constexpr Number program_counter = rip;
  static constexpr Number result = rax;
  static constexpr std::array arguments = {rdi, rsi, rdx, rcx, r8, r9};
  static constexpr std::array callee_saved = {rbx, rbp, r12, r13, r14, r15};

  std::array<std::uint64_t, count> values{};

  Address pc() const { return Address(values[program_counter]); }
  Address sp() const { return Address(values[stack_pointer]); }
  Address fp() const { return Address(values[frame_pointer]); }

  // At a function's entry: the state of its caller, in the middle of the call instruction.
  Registers in_caller(Address return_address) const {
    Registers caller = *this;
    caller.values[program_counter] = return_address.value() - 1;
    caller.values[stack_pointer] += sizeof(std::uint64_t);
    return caller;
  }
};

}  // namespace heapspy
