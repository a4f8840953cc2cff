#pragma once

#include <vector>

#include <cstdint>
#include "runtime/lua/luajit_frames.h"

namespace heapspy::lua {

// An instruction that may allocate.
struct JitAllocation {
  enum class Kind : std::uint8_t {
    copied_table,
    new_table,
    new_key,
    other,         // A concatenation, or a call of a builtin.
    unknown_call,  // It may do any of those.
  };

  Kind kind = Kind::other;
  JitPlace place;                 // Its pc is just past the instruction.
  std::uint64_t table_sizes = 0;  // As a trace passes them to the helper.
};

// A trace records its place only after branches and stores. This follows the bytecode from such a
// place to the next, into and out of inlined calls, and lists what may allocate on the way.
// `start` has the pc of the next instruction to run.
// With a `goal`, it passes comparisons and stores too, and keeps the paths that lead to that pc.
std::vector<JitAllocation> replay_bytecode(const JitPlace& start, const JitObjects& objects,
                                           Address goal);

}  // namespace heapspy::lua
