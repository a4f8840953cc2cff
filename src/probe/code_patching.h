#pragma once

// Patching and moving machine code. Each processor's displaced_code.cpp has its own way.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <vector>

#include "base/memory_reader.h"

namespace heapspy {

// The addresses of code here are as a pointer has them: on 32-bit ARM, with the bit that says
// Thumb.

// Enough bytes to decode whatever a jump covers.
inline constexpr std::size_t longest_displacement = 32;

// Says why code cannot be moved.
class Immovable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A copy of some instructions that does the same at another address, and then jumps back.
struct DisplacedCode {
  // A thread at one of these addresses may be put at the other.
  struct Equivalent {
    Address copy;
    Address original;
  };

  AddressRange original;
  Bytes code;
  std::vector<Equivalent> equivalents;
  // A call has become a push and a jump. A shadow stack would make the callee's return fault.
  bool imitates_call = false;

  Address entry() const { return equivalents.front().copy; }
  std::optional<Address> original_of(Address copy) const;
  std::optional<Address> copy_of(Address address) const;
};

// Moves the instructions that cover the first `length` of `code`, which is at `from`, to `to`.
DisplacedCode displace(ByteView code, Address from, std::size_t length, Address to);

// How far into a function its patch goes: past the marker that an indirect call must land on.
std::size_t patch_offset(ByteView function);

// Throws unless `length` bytes at the patch offset can be overwritten. `code` starts with the
// function, which has `size` bytes, and goes on into whatever follows it.
void check_patchable(ByteView code, std::size_t size, std::size_t length);

// The one that fits the code at that place.
ByteView trap_instruction(Address place);
Bytes jump_instruction(Address from, Address to);
std::optional<Address> target_of_jump(ByteView code, Address from);

struct Branch {
  Address target;
  bool is_call = false;
  bool is_indirect = false;  // The target is where the pointer is that it goes through.
};

// The calls and jumps whose targets the code itself tells.
std::vector<Branch> branches_in(ByteView code, Address from);

}  // namespace heapspy
