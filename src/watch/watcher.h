#pragma once

#include <functional>
#include <optional>
#include <string>

#include "control/event_loop.h"
#include "watch/options.h"

namespace heapspy {

// How a watcher under `run` comes by its process.
struct ProcessSource {
  std::function<StoppedThread()> seize;
  std::optional<Origin> origin;  // The first process has none: it has yet to call exec.
};

// The work of a forked heapspy that watches one process for a supervisor. It says `ready` when it
// has attached, answers each `request` with the report so far, and sends a `report` at the end,
// both as JSON. Given a source, it does that for each program that the process runs, and asks for a
// watcher for each `child`. It detaches at `finish`, and if the supervisor dies.
void watch_for_supervisor(const WatchOptions& options, const std::optional<ProcessSource>& source,
                          Pid supervisor, Channel& channel);

}  // namespace heapspy
