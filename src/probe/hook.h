#pragma once

#include <optional>
#include <string>

#include "base/address.h"
#include "base/ids.h"
#include "base/memory_reader.h"
#include "probe/exit_stage.h"
#include "probe/stub/focus.h"
#include "probe/stub/signature.h"
#include "runtime/runtime.h"

namespace heapspy {

// A function in the target that gets a breakpoint.
struct Hook {
  // No exception can pass through the stub, which has no unwind table. So for an operator new it
  // calls this function instead, and goes on to the operator only if that fails.
  struct StandIn {
    Address entry;
    bool swaps_arguments = false;
  };

  std::string name;
  Signature signature;
  ModuleId module = ModuleId::none;
  Address entry;
  Address patch;  // Points to where the breakpoint goes: at the entry, or just after it.
  Bytes landing;  // What comes before that.
  Bytes code;     // What was found there.
  std::optional<StandIn> stand_in;
  // The user's own function. Its callers may know which registers it leaves alone, and may pass
  // arguments on the stack.
  bool is_private = false;
  bool serves_scripts = false;      // Its contexts go by stub::Positions too.
  std::optional<PointerSwap> swap;  // In place of a patch.
  ExitStage exit_stage = ExitStage::last;
  stub::BlockReading block_reading = stub::BlockReading::never;

  stub::Moment moment_before() const {
    using enum stub::Moment;
    return is_private ? before_private_call : stand_in ? before_call_that_throws : before_call;
  }
};

inline constexpr std::size_t most_hooks = 256;

}  // namespace heapspy
