#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

#include "attach/trace_request.h"
#include "attach/wait.h"
#include "attach_arch/machine_state.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/memory_reader.h"

namespace heapspy {

// Enough for AVX-512. Matrix tiles, beyond that, hold no pointers.
inline constexpr std::size_t vector_register_bytes = 2688;

// A traced thread in a ptrace stop. It holds the signal that the thread was about to take, which
// is passed on when it goes on; and it goes on, untraced, when this is destroyed.
// Accessors throw TargetGone if the thread has been killed meanwhile.
class StoppedThread {
 public:
  // Empty unless the thread is stopped. Does not consume the stop: after a consuming wait, the
  // kernel would drop the thread's signal if heapspy were killed. Safe in a signal handler.
  static std::optional<StoppedThread> find(Tid tid);

  StoppedThread(StoppedThread&& other) noexcept;
  StoppedThread& operator=(StoppedThread&& other) noexcept;
  ~StoppedThread();

  Tid tid() const { return tid_; }
  StopKind kind() const { return kind_; }
  int signal() const { return signal_; }
  // Only then can it be borrowed, or let go with its system call intact.
  bool is_between_signals() const {
    return kind_ == StopKind::interrupt || kind_ == StopKind::job_control;
  }
  const MachineState& state() const { return state_; }
  void set_state(const MachineState& state);
  // False if the thread has been killed. Safe in a signal handler.
  bool set_pc(Address pc);

  // The thread or process that a `spawn` made, or the id that the thread had before an `exec`.
  std::optional<Tid> other_task() const;
  Bytes vector_registers() const;
  // Empty if the processor has no such set.
  Bytes register_set(int set, std::size_t largest_size) const;
  void set_register_set(int set, Bytes registers);
  std::uint64_t signal_mask() const;
  void set_signal_mask(std::uint64_t mask);
  // True if it ran a trap instruction, and stopped before that could be reported.
  bool has_unreported_trap() const;
  // True under Syscall User Dispatch, which turns a call from unexpected code into SIGSYS.
  bool dispatches_system_calls() const;
  // Has a call that is about to return EINTR start again, unless a handler runs. False if none is.
  bool hide_interruption() { return state_.hide_interruption(tid_, signal_) && store_state(); }
  void discard_signal() { signal_ = 0; }

  // From now on its new threads and children are traced too, and an exec is reported.
  void trace_spawns() const;
  void stop_tracing_spawns() const;

  // These leave it traced. `resume` leaves a job-control stop in force.
  void resume() &&;
  void run_to_next_stop() &&;
  void run_to_system_call() &&;
  // It stops again before it runs an instruction, between signals unless one is pending.
  void run_to_interrupt() &&;
  // For `find` to get it again.
  void leave_stopped() && { held_ = false; }

 private:
  StoppedThread(Tid tid, StopKind kind, int signal, const MachineState& state);
  void go_on(int request);
  bool store_state() const { return state_.store(tid_); }

  Tid tid_;
  StopKind kind_;
  int signal_ = 0;
  bool held_ = true;
  MachineState state_;
};

// Empty if the thread has exited, or the deadline has passed.
std::optional<StoppedThread> await_stop(Tid tid, const Deadline& deadline);
// For a thread that has just been told to go on, and needs only a turn on a processor. These throw
// TargetGone, or a TargetError if it gets none.
void await_stop(StoppedThread& thread);
void stop_between_signals(StoppedThread& thread);

// Starts tracing without stopping. Returns 0 or an errno.
int seize(Tid tid);
// False if we do not trace such a thread.
bool interrupt(Tid tid);

}  // namespace heapspy
