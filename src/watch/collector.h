#pragma once

#include <memory>
#include <optional>

#include "base/endpoint.h"
#include "control/event_loop.h"
#include "record/destination.h"
#include "symbols/debug_files.h"

namespace heapspy {

struct CollectOptions {
  Endpoint address;
  std::optional<Seconds> duration;
  DebugSearch debug_search;
  std::shared_ptr<Destination> copy;  // Of all that is received.
};

// Receives recordings until all have ended, or until the duration or a signal, and reports on them.
// Throws a UsageError if it cannot listen, and a TargetError if nothing came.
Report collect(const CollectOptions& options, EventLoop& loop);

}  // namespace heapspy
