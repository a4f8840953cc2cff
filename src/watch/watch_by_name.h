#pragma once

#include <functional>
#include <optional>
#include <string>

#include "control/event_loop.h"
#include "watch/options.h"

namespace heapspy {

// Waits for a process of that name, watches it, and does so again each time that it has ended,
// until a signal or the end of a watch's duration. A process that cannot be watched is tried again.
// `use` gets each report, and the last is returned.
std::optional<Report> keep_watching(const std::string& name, WatchOptions options, EventLoop& loop,
                                    const std::function<void(Report&)>& use);

}  // namespace heapspy
