#pragma once

// What the stub makes of a call from under a runtime, going by the native stack alone.

#include <span>

#include "probe/stub/state_copier.h"

namespace heapspy::stub {

// A copy of the caller's stack.
using StackWords = std::span<const std::uint64_t>;

inline bool is_under_runtime(const Settings& settings, const Call& call, StackWords stack) {
  const auto is_its_code = [&](std::uint64_t word) {
    return word - settings.runtime_start < settings.runtime_size;
  };
  bool found = is_its_code(call.return_address);
  for (std::size_t index = 0; settings.runtime_size != 0 && !found && index < stack.size(); ++index)
    found = is_its_code(stack[index]);
  return found;
}

// Fills StatePiece::capacity bytes. False if the thread has to wait after all.
inline bool copy_script_state(Shared& shared, const Call& call, StackWords stack,
                              std::uint8_t* room) {
  StateCopier copier(shared, room, call.hook.signature.release_in(call.arguments).address);
  std::uint64_t places = load(shared.thread_places[ThreadPlaces::slot_of(
      call.return_address, static_cast<std::uint32_t>(stack.size_bytes()))]);
  if (places >= ThreadPlaces::none) return copier.finish() && places == ThreadPlaces::none;
  for (const std::uint64_t word : call.callee_saved) {
    if (word - as_argument(&call + 1) > stack.size_bytes()) copier.add(word);
  }
  for (; places != 0; places >>= 16) {
    if (const std::size_t index = (places & 0xffff) - 1; index < stack.size())
      copier.add(stack[index]);
  }
  return copier.finish() && copier.has_thread();
}

}  // namespace heapspy::stub
