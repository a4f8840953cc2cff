#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "attach/interrupted_calls.h"
#include "attach/process.h"
#include "attach/stay_awake.h"
#include "attach/stopped_thread.h"
#include "attach/tracer_process.h"
#include "base/clock.h"
#include "base/error.h"

namespace heapspy {

// A thread could not be seized. Most likely another heapspy has it, for a pause of its own.
class TracerConflict : public TargetError {
 public:
  explicit TracerConflict(const TargetError& refusal) : TargetError(refusal) {}
};

// Repeats an attempt that ends in such a conflict, for a moment.
void outwait_other_tracer(const std::function<void()>& attempt);

using BadPlace = std::function<bool(Address pc)>;

// The proof that every thread of a process is stopped. They go on when it ends, untraced unless
// the process has a follower. Threads that the kernel runs in the process, as for io_uring, are
// left alone and never listed.
class Pause {
 public:
  // What to do about a call that a stop would cut short for good, if waiting does not help.
  enum class IfFragile : std::uint8_t { refuse, go_ahead };

  // Raises `longest` to this pause's length when it ends. Throws TargetGone, or a TargetError if
  // the process cannot be traced, a thread will not stop, or stopping one would cut its call short;
  // every thread is then running. `meanwhile` is called if it has to wait for a good moment.
  Pause(
      const Process& process, InterruptedCalls& calls, Seconds& longest,
      const std::function<void()>& meanwhile = [] {}, IfFragile if_fragile = IfFragile::refuse);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

  // Threads that are in a bad place run on a little, while the others wait. False if some are still
  // there, as on a busy machine.
  bool move_on_from(const std::function<bool(const StoppedThread&)>& is_in_bad_place);
  // Ends the pause, but goes on tracing the threads that are in a finisher until they have left it.
  // Returns a stopped thread if all have done so in time.
  std::optional<StoppedThread> see_transfers_out(Seconds patience);

  const Process& process() const { return process_; }
  std::span<StoppedThread> threads() { return threads_; }

  // For a caller that goes on tracing them.
  std::vector<StoppedThread> take_threads() { return std::exchange(threads_, {}); }

 private:
  enum class Receivers : std::uint8_t { left_out, included };

  std::vector<Tid> list_user_threads();
  void await_good_moment(const std::function<void()>& meanwhile, IfFragile if_fragile);
  bool try_to_stop_all();
  void interrupt_new_threads();
  std::vector<Tid> seize_new_threads(Receivers which);
  void take_hold_of(Tid tid);
  void interrupt_all(std::span<const Tid> threads);
  void collect_stops(Seconds patience);
  void release();
  void give_up(bool stops_the_rest);

  const Process& process_;
  InterruptedCalls& calls_;
  Seconds& longest_;
  StayAwake awake_;
  std::optional<Stopwatch> held_;
  std::vector<StoppedThread> threads_;
  std::vector<Tid> stopping_;
  std::unordered_map<Tid, bool> is_kernel_worker_;
  std::unordered_set<Tid> fragile_;
  std::unordered_set<Tid> receivers_;
  // Set while a thread has been woken, and its call not yet mended.
  std::optional<DeferDeath> mending_;
};

// The kernel discards an ignored signal such as SIGCHLD, unless the thread that it is sent to is
// traced. Once queued it can wake any other thread, which in epoll_wait means EINTR. So the threads
// to which signals are sent are the last to be seized and stopped, and the first to be let go.
bool is_sent_signals(Pid pid, Tid tid);

// How long a pause waits for a call that it could not finish, and why it then gives up.
inline constexpr Seconds longest_wait_for_fragile_call{2};
TargetError fragile_call_error(Tid tid, std::string_view call);

// Throws what a Pause would if the process cannot be traced, without stopping it.
void check_right_to_trace(const Process& process);

}  // namespace heapspy
