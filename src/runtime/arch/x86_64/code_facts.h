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

// A word that code reads, at an address that can be told without running it.
struct Load {
  enum class Base : std::uint8_t {
    none,
    thread_pointer,
    thread_data,  // What __tls_get_addr gives for the module and offset at `index`.
  };

  Base base = Base::none;
  std::uint64_t offset = 0;
  Address index;
};

// In order, up to the first return. Pointers that the code fetches are read from `memory`.
std::vector<Load> find_loads(ByteView code, Address from, const MemoryReader& memory);

bool starts_by_testing_fourth_argument(ByteView code);

// True if the code, which ends in a call, took the callee from a register or a structure.
bool ends_in_call_through_pointer(ByteView code);

}  // namespace heapspy
