#pragma once

#include <algorithm>
#include <optional>

#include "base/clock.h"
#include "base/ids.h"
#include "probe/probe.h"
#include "report/report.h"

namespace heapspy {

struct ScanOptions {
  enum class When : std::uint8_t { automatic, always, never };

  When when = When::automatic;
  Seconds max_pause{0.1};
  bool show_contents = false;
};

struct WatchOptions {
  Pid pid{};
  std::optional<Seconds> duration;
  Breakpoints breakpoints = Breakpoints::jump;
  bool follow_children = false;
  DebugSearch debug_search;
  HookOptions hooks;
  SamplingPolicy sampling;
  Seconds min_age{};
  ScanOptions scan;
  bool is_from_start = false;  // heapspy started the program, and it has not run yet.

  bool counts_references() const {
    return std::ranges::any_of(hooks.private_functions, [](const AllocatorFunction& function) {
      return function.signature.counts_references();
    });
  }
};

}  // namespace heapspy
