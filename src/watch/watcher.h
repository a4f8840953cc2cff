#pragma once

#include <string>

#include "control/event_loop.h"
#include "watch/options.h"

namespace heapspy {

// The work of a forked heapspy that watches one process for a supervisor. It says `ready` when it
// has attached, answers each `request` with the report so far, and returns the last report, all as
// JSON. It detaches at SIGTERM, and if the supervisor dies.
std::string watch_for_supervisor(const WatchOptions& options, Pid supervisor, Channel& channel);

}  // namespace heapspy
