#pragma once

#include <absl/container/flat_hash_set.h>

#include "probe/jump/install.h"
#include "target/target.h"

namespace heapspy {

// Tells the stub which parts of the target's stacks it can read without a fault: how far a
// thread's stack reaches, and where a function keeps its return address.
class StackHints {
 public:
  // Fills in the part of `settings` that is about stacks.
  StackHints(Target& target, const InstalledStub& stub, stub::Settings& settings);

  // A thread had to wait, because the stub did not know its stack.
  void note_unknown_stack(const stub::Record& record);
  // `call` is inside the instruction that called the allocator, and has just been unwound from.
  void note_call_site(Address call);
  void forget_unloaded_code();

 private:
  void publish_stack(Address sp, Address thread_pointer, std::uint32_t thread_id);

  Target& target_;
  stub::Shared& shared_;
  Address main_thread_pointer_;
  absl::flat_hash_set<std::uint64_t> examined_;
  std::vector<bool> caller_slot_taken_ = std::vector<bool>(stub::caller_slots);
  unsigned generation_ = 0;
};

}  // namespace heapspy
