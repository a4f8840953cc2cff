#pragma once

#include <functional>
#include <vector>

#include "attach/call_permission.h"
#include "attach/interrupted_calls.h"
#include "attach/pause.h"
#include "attach/process.h"
#include "target/loaded_modules.h"
#include "unwind/unwinder.h"

namespace heapspy {

struct PauseOptions {
  // If it is set, threads are moved on from there first. The last of a few pauses is taken as it
  // is.
  BadPlace is_bad_place;
  // Called while the pause waits for a good moment.
  std::function<void()> meanwhile = [] {};
};

// A process, and what is needed to make sense of its code.
struct Target {
  explicit Target(Pid pid, Follower* follower = nullptr);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  // The work may be done in the tracer process, so it must start no thread, and leave none traced.
  void while_paused(const std::function<void(Pause&)>& work, const PauseOptions& options = {});

  Process process;
  LoadedModules modules;
  Unwinder unwinder;
  CallPermission permission;
  InterruptedCalls interrupted_calls;
  Seconds longest_pause{};
};

// For a follower, which sees a process through several programs.
std::vector<Address> look_up_finisher_places(Pid pid);

}  // namespace heapspy
