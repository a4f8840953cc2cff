#pragma once

// Every wait for a child or a traced task goes through here. Tracing may collect the exit of a
// process that something else is waiting for, so such exits are kept.

#include <cstdint>
#include <optional>

#include "base/clock.h"
#include "base/ids.h"

namespace heapspy {

struct Exit {
  int status = 0;
  int signal = 0;  // The one that ended it, if any did.
};

// From now until `take_exit` has returned it.
void keep_exit_of(Pid pid);
// For a child, or a traced process. Empty while it runs.
std::optional<Exit> take_exit(Pid pid);
// The same, but it blocks. Empty if there is no such child.
std::optional<Exit> await_exit(Pid pid);

struct TraceReport {
  enum class Kind : std::uint8_t { none, nothing_traced, stopped, exited };

  Kind kind = Kind::none;
  Tid tid{};
  int signal = 0;  // The one that ended it, or that it is about to take.
};

// Consumes one report from this traced task, or else from any, and none from an untraced child.
// This and the next two are safe in a signal handler.
TraceReport next_trace_report(std::optional<Tid> tid = {});
// The same, but a stop for a signal is reported again until the thread goes on. Once that report
// has been consumed, the kernel drops the signal if heapspy is killed.
TraceReport next_trace_report_keeping_signals(std::optional<Tid> tid = {});
// Collects a traced thread if it has exited. True if we no longer trace it.
bool reap_if_exited(Tid tid);

// Has the kernel announce stops and exits to `await_thread_change`.
void listen_for_thread_changes();
// Sleeps until some child or traced thread may have changed state. False after `timeout`.
bool await_thread_change(Seconds timeout);

// While this lives, such a change clears a futex, and so ends a wait on that instead.
class WakeAtThreadChange {
 public:
  explicit WakeAtThreadChange(std::uint32_t& futex);
  WakeAtThreadChange(const WakeAtThreadChange&) = delete;
  WakeAtThreadChange& operator=(const WakeAtThreadChange&) = delete;
  ~WakeAtThreadChange();
};

}  // namespace heapspy
