#pragma once

#include <unordered_set>
#include <vector>

#include "attach/pause.h"
#include "attach/timeouts.h"
#include "attach/wait.h"

namespace heapspy {

// Keeps tracing a process after a pause, and with it every thread and child that it starts.
class TracedTasks {
 public:
  // Ends the pause.
  TracedTasks(Pause& pause, InterruptedCalls& calls);
  // For an owner that the process has to outlive. A thread that has stopped for a signal is
  // returned at once, and again and again until it goes on.
  explicit TracedTasks(InterruptedCalls& calls) : calls_(calls), keeps_signals_(true) {}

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
  // For a thread to which signals for the whole process are sent.
  void note_receiver(Tid tid) { timeouts_.observe(tid); }
  // It is then among the stops soon.
  void ask_to_stop(Tid tid);
  // It is then another's to resume or detach.
  StoppedThread give_up(StoppedThread thread);
  const std::unordered_set<Tid>& tasks() const { return tasks_; }

 private:
  void collect(std::vector<StoppedThread>& stops);
  void take_report(const TraceReport& report, std::vector<StoppedThread>& stops);
  void find_transfers();
  void note_stop(StoppedThread& thread);
  void pass_system_call(StoppedThread thread);
  void await_taker_of_signals(const StoppedThread& thread) const;
  void drop(Tid tid);
  void forget(Tid tid, int signal = 0);

  InterruptedCalls& calls_;
  Timeouts timeouts_;
  StayAwake awake_;
  bool keeps_signals_ = false;
  bool is_behind_ = false;  // The last look ended before the reports did.
  std::unordered_set<Tid> tasks_;
  std::unordered_set<Tid> unannounced_;  // Seen before their parent's report of them.
  std::unordered_set<Tid> fragile_;
  std::unordered_set<Tid> timed_;  // Their calls have started over, and have a time to keep.
  std::unordered_set<Tid> wanted_;
  std::vector<Exited> exited_;
  Deadline next_search_{Seconds::zero()};
};

// Stops each thread of `pid`, and each child that heapspy traces, calls `visit`, and detaches it.
// For a crash: it trusts none of heapspy's data, and is safe in a signal handler.
// False if some task would not stop.
bool release_all_traced(Pid pid, void (*visit)(StoppedThread&));
// The same for one thread that is not traced. False if it could not be stopped.
bool visit_thread(Tid tid, void (*visit)(StoppedThread&));

}  // namespace heapspy
