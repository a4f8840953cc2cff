#include "attach/timeouts.h"

#include <linux/futex.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "attach/open_file.h"
#include "attach/procfs.h"
#include "attach/task_memory.h"
#include "attach_arch/call_numbers.h"

namespace heapspy {
namespace {

// Where a call has its timeout, and what it returns when that has passed.
struct TimedCall {
  enum class Form : std::uint8_t { milliseconds, timespec, long_timespec, ring, receive, send };

  long call;
  Form form;
  std::size_t argument;
  long result;
};

using Form = TimedCall::Form;

constexpr auto timed_calls = std::to_array<TimedCall>({
    {more_calls::epoll_wait, Form::milliseconds, 3, 0},
    {SYS_epoll_pwait, Form::milliseconds, 3, 0},
    {SYS_epoll_pwait2, Form::long_timespec, 3, 0},
    {SYS_rt_sigtimedwait, Form::timespec, 2, -EAGAIN},
    {SYS_semtimedop, Form::timespec, 3, -EAGAIN},
    {SYS_io_getevents, Form::timespec, 4, 0},
    {SYS_io_uring_enter, Form::ring, 4, -ETIME},
    {SYS_read, Form::receive, 0, -EAGAIN},
    {SYS_readv, Form::receive, 0, -EAGAIN},
    {SYS_recvfrom, Form::receive, 0, -EAGAIN},
    {more_calls::recv, Form::receive, 0, -EAGAIN},
    {SYS_recvmsg, Form::receive, 0, -EAGAIN},
    {SYS_recvmmsg, Form::receive, 0, -EAGAIN},
    {SYS_accept, Form::receive, 0, -EAGAIN},
    {SYS_accept4, Form::receive, 0, -EAGAIN},
    {SYS_write, Form::send, 0, -EAGAIN},
    {SYS_writev, Form::send, 0, -EAGAIN},
    {SYS_sendto, Form::send, 0, -EAGAIN},
    {more_calls::send, Form::send, 0, -EAGAIN},
    {SYS_sendmsg, Form::send, 0, -EAGAIN},
    {SYS_sendmmsg, Form::send, 0, -EAGAIN},
    {SYS_sendfile, Form::send, 0, -EAGAIN},
    // The kernel keeps the time of these itself, but only where restart_syscall(2) is allowed.
    {more_calls::poll, Form::milliseconds, 2, 0},
    {SYS_nanosleep, Form::timespec, 0, 0},
    {SYS_clock_nanosleep, Form::timespec, 2, 0},
    {SYS_futex, Form::timespec, 3, -ETIMEDOUT},
});

// False for a time of day, and for a sleep whose request the kernel has cut down to what is left.
bool has_relative_timeout(long call, const CallArguments& arguments) {
  if (call == SYS_futex) return (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
  if (call == SYS_nanosleep) return arguments[0] != arguments[1];
  if (call == SYS_clock_nanosleep) {
    const bool is_wall_time = arguments[0] == CLOCK_REALTIME || arguments[0] == CLOCK_MONOTONIC;
    return is_wall_time && arguments[1] == 0 && arguments[2] != arguments[3];
  }
  // IORING_ENTER_EXT_ARG, with no later flag that changes its meaning.
  constexpr std::uint64_t extended = 8;
  constexpr std::uint64_t absolute_or_registered = 32 | 64;
  return call != SYS_io_uring_enter ||
         (arguments[3] & (extended | absolute_or_registered)) == extended;
}

template <typename Field>
Seconds read_timespec(Tid tid, std::uint64_t address) {
  const auto time = TaskMemory(tid).read<std::array<Field, 2>>(Address(address));
  return Seconds(time ? static_cast<double>((*time)[0]) + static_cast<double>((*time)[1]) / 1e9
                      : 0);
}

// Zero or less if the call has none.
Seconds timeout_of(Tid tid, const TimedCall& timed, std::uint64_t argument) {
  switch (timed.form) {
    case Form::milliseconds:
      return std::chrono::milliseconds(static_cast<int>(argument));
    case Form::timespec:
      return read_timespec<long>(tid, argument);
    case Form::long_timespec:
      return read_timespec<std::int64_t>(tid, argument);
    case Form::ring: {
      const auto words = TaskMemory(tid).read<std::array<std::uint64_t, 3>>(Address(argument));
      return read_timespec<std::int64_t>(tid, words ? words->back() : 0);
    }
    case Form::receive:
    case Form::send:
      break;
  }
  const int option = timed.form == Form::receive ? SO_RCVTIMEO : SO_SNDTIMEO;
  const timeval time = OpenFile(tid, argument).socket_option<timeval>(option).value_or(timeval{});
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

}  // namespace

std::vector<Tid> Timeouts::look() {
  std::vector<Tid> threads;
  if (!next_look_.passed()) return threads;
  for (const auto& [tid, due] : due_) {
    if (due.deadline.passed()) threads.push_back(tid);
  }
  const Stopwatch looking;
  for (auto& [tid, sleep] : sleeps_) {
    const auto status = TaskStatus::read(tid);
    // One that is stopped may have been woken from that sleep, and is about to be noted.
    if (!status || status->is_running()) sleep.reset();
    if (status && status->is_asleep() && (!sleep || sleep->number != status->sleeps()))
      sleep = Sleep{status->sleeps(), {}};
  }
  next_look_ = Deadline(std::clamp(looking.elapsed() * 100, Seconds(0.005), Seconds(0.05)));
  return threads;
}

void Timeouts::note_wake_up(const StoppedThread& thread) {
  const Tid tid = thread.tid();
  const long call = thread.state().call_number();
  const auto* const timed = std::ranges::find(timed_calls, call, &TimedCall::call);
  if (call < 0 || timed == timed_calls.end() || due_.contains(tid)) return;
  const auto sleep = std::exchange(sleeps_[tid], std::nullopt);
  const CallArguments arguments = thread.state().call_arguments();
  const Seconds timeout = timeout_of(tid, *timed, arguments.at(timed->argument));
  if (timeout <= Seconds::zero() || !has_relative_timeout(call, arguments)) return;
  // The stop counts as a sleep too. The call is at least this old, so it never ends early.
  const auto status = TaskStatus::read(tid);
  const bool is_same_sleep = sleep && status && status->sleeps() == sleep->number + 1;
  const Seconds age = is_same_sleep ? sleep->length.elapsed() : Seconds::zero();
  due_.emplace(tid, Due{Deadline(timeout - age), timed->result});
}

bool Timeouts::keep_time(StoppedThread& thread) {
  const auto due = due_.find(thread.tid());
  if (due == due_.end()) return false;
  const bool goes_on =
      thread.state().restart() != Restart::none && thread.is_woken_only_by_tracing();
  if (goes_on && !due->second.deadline.passed()) return true;
  if (goes_on) thread.end_call(due->second.result);
  due_.erase(due);
  return false;
}

void Timeouts::forget(Tid tid) {
  sleeps_.erase(tid);
  due_.erase(tid);
}

}  // namespace heapspy
