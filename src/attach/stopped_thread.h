#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <vector>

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
  // False if an untraced thread would have been woken too, as for a signal that it handles.
  bool is_woken_only_by_tracing() const;
  const MachineState& state() const { return state_; }
  void set_state(const MachineState& state);
  // False if the thread has been killed. Safe in a signal handler.
  bool set_pc(Address pc);

  // The kernel lets a tracer write to read-only memory only through a thread that is stopped now.
  // A write of up to a word, within a page, is done whole or not at all, even if heapspy is killed.
  // The first is safe in a signal handler.
  bool try_write_code(Address address, ByteView bytes) const;
  void write_code(Address address, ByteView bytes) const;
  // Puts back what a gate or a finisher has covered. Its signature goes last, so that whatever a
  // kill leaves can still be found.
  void erase_code(Address address, ByteView covered) const;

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
  // The signals that wait for any thread of the process to take them.
  std::vector<int> shared_signals() const;
  // True under Syscall User Dispatch, which turns a call from unexpected code into SIGSYS.
  bool dispatches_system_calls() const;
  // Has a call that is about to return EINTR start again, unless a handler runs. False if none is.
  bool hide_interruption();
  // Has a call that the kernel would resume with restart_syscall(2) start again instead.
  void start_call_over();
  // True if its call is to start again, and with it any timeout.
  bool call_starts_over() const { return call_starts_over_; }
  void note_call_starts_over() { call_starts_over_ = true; }
  // Has such a call return this instead.
  void end_call(long result);
  // At a system-call stop, tells the entry from the exit. Before Linux 5.3 it is always false.
  bool is_entering_call() const;
  void discard_signal() { signal_ = 0; }

  // From now on its new threads and children are traced too, and an exec is reported.
  void trace_spawns() const;

  void detach() && { go_on(PTRACE_DETACH); }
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
  bool call_starts_over_ = false;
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
