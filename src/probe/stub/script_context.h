#pragma once

// What the stub makes of a call from under a runtime, going by the native stack alone.

#include "probe/stub/state_copier.h"

namespace heapspy::stub {

inline bool is_under_runtime(const Settings& settings, const Call& call, StackWords stack) {
  const auto is_its_code = [&](std::uint64_t word) {
    return word - settings.runtime_start < settings.runtime_size;
  };
  bool found = is_its_code(call.return_address);
  for (std::size_t index = 0; settings.runtime_size != 0 && !found && index < stack.size(); ++index)
    found = is_its_code(stack[index]);
  return found;
}

// False if the thread has to wait after all.
inline bool copy_script_state(Shared& shared, const Call& call, StackWords stack,
                              StateCopier& copier) {
  if (shared.settings.thread_shape.has_roster()) copier.add_listed(thread_pointer());
  std::uint64_t places = load(shared.thread_places[ThreadPlaces::slot_of(
      call.return_address, static_cast<std::uint32_t>(stack.size_bytes()))]);
  if (places == ThreadPlaces::unknown) return false;
  if (places == ThreadPlaces::none || shared.settings.thread_shape.has_roster())
    return copier.is_whole();
  for (const std::uint64_t word : call.callee_saved) {
    if (word - as_argument(&call + 1) > stack.size_bytes()) copier.add_tagged(word);
  }
  for (; places != 0; places >>= 16) {
    if (const std::size_t index = (places & 0xffff) - 1; index < stack.size())
      copier.add_tagged(stack[index]);
  }
  return copier.is_whole() && copier.has_thread();
}

}  // namespace heapspy::stub
