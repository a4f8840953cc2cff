#include "probe/jump/stack_hints.h"

#include "unwind/go_stacks.h"

namespace heapspy {

void StackHints::announce_stack_switch() {
  while (modules_searched_ < target_.modules.count()) {
    if (const auto found =
            find_go_stack_switch(*target_.modules.module(ModuleId{++modules_searched_})))
      shared_.stack_switch = *found;
  }
}

void StackHints::forget_unloaded_code() {
  if (generation_ == target_.modules.generation()) return;
  generation_ = target_.modules.generation();
  for (std::uint64_t& entry : shared_.callers) stub::store(entry, 0);
  caller_slot_taken_.assign(stub::caller_slots, false);
}

void StackHints::note_call_site(Address call) {
  forget_unloaded_code();
  const std::uint64_t return_address = call.value() + 1;
  const std::size_t slot = return_address % stub::caller_slots;
  if (caller_slot_taken_[slot]) return;
  // Wrappers have small frames.
  constexpr std::uint64_t largest_frame = 512;
  const auto offset = target_.unwinder.return_address_offset(call);
  if (!offset || *offset > largest_frame) return;
  caller_slot_taken_[slot] = true;
  stub::store(shared_.callers.at(slot), return_address ^ (*offset + Registers::pushed_by_call));
}

}  // namespace heapspy
