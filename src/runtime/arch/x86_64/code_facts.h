#pragma once

#include <optional>
#include <vector>

#include <cstdint>
#include "base/memory_reader.h"

namespace heapspy {

// What a VM's machine code gives away, for want of symbols.

struct CallInstruction {
  Address return_address;
  Address target;                                // Null unless the call is direct.
  std::optional<std::uint64_t> second_argument;  // If it was given a constant just before.
};

std::vector<CallInstruction> find_calls(ByteView code, Address from);

// The addresses that the code loads into registers.
std::vector<Address> find_addresses_taken(ByteView code, Address from);

bool starts_by_testing_fourth_argument(ByteView code);

// True if the code, which ends in a call, took the callee from a register or a structure.
bool ends_in_call_through_pointer(ByteView code);

}  // namespace heapspy
