#pragma once

#include <array>
#include <cstdint>

#include "base/address.h"

namespace heapspy {

// Each processor's registers.h defines these, for a return address or a pointer to a function:
// the plain pointer, and the address of the instruction that it leads to.
inline Address without_signature(Address pointer);
inline Address instruction_at(Address pointer);

// The general registers. `Names` has their DWARF numbers, and the roles that the ABI gives them.
template <typename Names>
struct RegisterSet : Names {
  // Bytes that a call instruction pushes.
  static constexpr std::uint64_t pushed_by_call = Names::link ? 0 : word_size;

  std::array<std::uint64_t, Names::count> values{};

  Address pc() const { return Address(values[Names::program_counter]); }
  Address sp() const { return Address(values[Names::stack_pointer]); }
  Address fp() const { return Address(values[Names::frame_pointer]); }

  // At a function's entry: the state of its caller, in the middle of the call instruction.
  RegisterSet in_caller(Address return_address) const {
    RegisterSet caller = *this;
    caller.values[Names::program_counter] = instruction_at(return_address).value() - 1;
    caller.values[Names::stack_pointer] += pushed_by_call;
    return caller;
  }
};

}  // namespace heapspy
