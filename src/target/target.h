#pragma once

#include "attach/process.h"
#include "target/call_permission.h"
#include "target/loaded_modules.h"
#include "unwind/unwinder.h"

namespace heapspy {

// A process, and what is needed to make sense of its code.
struct Target {
  explicit Target(Pid pid, Follower* follower = nullptr)
      : process(pid, follower), modules(process), unwinder(pid, modules), permission(pid) {}
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  Process process;
  LoadedModules modules;
  Unwinder unwinder;
  CallPermission permission;
  Seconds longest_pause{};
};

}  // namespace heapspy
