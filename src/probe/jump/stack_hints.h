#pragma once

#include "probe/stub/layout.h"
#include "target/target.h"

namespace heapspy {

// Tells the stub where the functions that call the allocator keep their own return addresses.
class StackHints {
 public:
  StackHints(Target& target, stub::Shared& shared) : target_(target), shared_(shared) {}

  // `call` is inside the instruction that called the allocator, and has just been unwound from.
  void note_call_site(Address call);
  void forget_unloaded_code();
  // Again whenever code has been loaded.
  void announce_stack_switch();

 private:
  Target& target_;
  stub::Shared& shared_;
  std::vector<bool> caller_slot_taken_ = std::vector<bool>(stub::caller_slots);
  unsigned generation_ = 0;
  std::uint32_t modules_searched_ = 0;
};

}  // namespace heapspy
