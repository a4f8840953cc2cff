#pragma once

#include <optional>

#include "base/clock.h"
#include "base/ids.h"
#include "probe/probe.h"
#include "report/report.h"

namespace heapspy {

struct WatchOptions {
  Pid pid{};
  std::optional<Seconds> duration;
  Breakpoints breakpoints = Breakpoints::jump;
  bool follow_children = false;
  DebugSearch debug_search;
  HookOptions hooks;
  SamplingPolicy sampling;
  Seconds min_age{};

  bool is_exact() const { return sampling.interval == 0; }
};

}  // namespace heapspy
