#pragma once

#include <unordered_set>
#include <vector>

#include "attach/pause.h"

namespace heapspy {

// Keeps tracing a process after a pause, and with it every thread and child that it starts.
class TracedTasks {
 public:
  // Ends the pause.
  explicit TracedTasks(Pause& pause);
  // For an owner that the process has to outlive. A thread that has stopped for a signal is
  // returned at once, and again and again until it goes on.
  TracedTasks() : keeps_signals_(true) {}

  // Every task that has stopped, after waiting up to `timeout` for one. Taking them all before
  // any goes on keeps a busy thread from starving the rest.
  std::vector<StoppedThread> await_stops(Seconds timeout);

  // The tasks that have exited since the last call.
  struct Exited {
    Tid tid;
    int signal;
  };
  std::vector<Exited> take_exited() { return std::exchange(exited_, {}); }

  void resume(StoppedThread thread);
  // It is then among the stops soon.
  void ask_to_stop(Tid tid);
  // It is then another's to resume or detach.
  StoppedThread give_up(StoppedThread thread);
  const std::unordered_set<Tid>& tasks() const { return tasks_; }

 private:
  void collect(std::vector<StoppedThread>& stops);
  void pass_system_call(StoppedThread thread);
  void forget(Tid tid, int signal = 0);

  StayAwake awake_;
  bool keeps_signals_ = false;
  std::unordered_set<Tid> tasks_;
  std::unordered_set<Tid> unannounced_;  // Seen before their parent's report of them.
  std::unordered_set<Tid> fragile_;
  std::unordered_set<Tid> wanted_;
  std::vector<Exited> exited_;
};

// Stops each thread of `pid`, and each child that heapspy traces, calls `visit`, and detaches it.
// For a crash: it trusts none of heapspy's data, and is safe in a signal handler.
// False if some task would not stop.
bool release_all_traced(Pid pid, void (*visit)(StoppedThread&));

}  // namespace heapspy
