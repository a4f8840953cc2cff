#pragma once

#include <set>
#include <span>
#include <vector>

#include "drops/program_code.h"

namespace heapspy {

// A function that ends with `free(p)` jumps there, and is then on no stack. This puts it back.
class TailCalls {
 public:
  struct Frame {
    // In the call. For a function with several jumps that may be the one, its entry.
    Address address;
    std::vector<Address> calls;  // Those that may be the one.
    bool is_guessed = false;
  };

  // `frees` are the entries of the hooked functions.
  TailCalls(ProgramCode& code, std::set<Address> frees) : code_(code), frees_(std::move(frees)) {}

  const std::set<Address>& frees() const { return frees_; }
  // For the stack of a free. With the freed block's first word, a virtual destructor is found too.
  std::vector<Frame> complete(std::span<const Address> stack, Address vtable = {});

 private:
  // The frames from `entry` to the function that has `goal` in it, innermost first. No goal stands
  // for a hooked function.
  std::optional<std::vector<Frame>> find_way(Address entry, const FlowGraph* goal, Address vtable,
                                             int depth);
  std::optional<std::vector<Frame>> find_destructor(Address vtable, const FlowGraph* goal);

  ProgramCode& code_;
  std::set<Address> frees_;
};

}  // namespace heapspy
