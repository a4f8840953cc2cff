#pragma once

#include <map>
#include <optional>
#include <vector>

#include <cstdint>
#include "runtime/lua/luajit_objects.h"

namespace heapspy::lua {

// A place in a LuaJIT thread. Below each frame's base lie its function and a link to its caller.
struct JitPlace {
  // What a trace has not yet written to the stack.
  struct Pending {
    Value value;
    std::uint64_t link = 0;
  };

  Address base;
  Address pc;  // Null under a builtin.
  bool is_approximate = false;
  std::map<Address, Pending> pending;

  Address function_slot() const { return base - 2 * JitObjects::slot_size; }
  Address link_slot() const { return base - JitObjects::slot_size; }
};

// Reads a thread's slots, and steps from frame to frame.
class JitFrames {
 public:
  explicit JitFrames(const JitObjects& objects) : objects_(objects) {}

  Value value_at(const JitPlace& place, Address slot) const;
  // Null unless the function is known to be the one with this prototype.
  Address closure_of(const JitPlace& place, const Prototype& prototype) const;

  enum class Step : std::uint8_t { to_caller, to_same_function, to_native_caller, failed };
  Step step_out(JitPlace& place) const;

  // Adds the calls of one entry into the interpreter, and leaves `place` at the frame that made
  // that entry. False if the stack does not make sense.
  bool read_run(JitPlace& place, std::size_t most, std::vector<Call>& calls) const;

 private:
  std::uint64_t word_at(const JitPlace& place, Address slot) const;
  std::optional<Call> call_at(const JitPlace& place) const;

  const JitObjects& objects_;
};

}  // namespace heapspy::lua
