#include "attach/tracer_process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <optional>

#include "attach/wait.h"
#include "base/fault_point.h"

// Sanitizers take every call of `clone` for a fork. They leave its other name alone.
extern "C" int __clone(int (*start)(void*), void* stack, int flags, void* argument, ...);

namespace heapspy {
namespace {

std::optional<Pid> waiting_heapspy;

int death_signal() {
  return SIGRTMAX - 1;  // Valgrind keeps the last for itself.
}

sigset_t only_death_signal() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, death_signal());
  return set;
}

struct TracerJob {
  const std::function<void()>& work;
  std::exception_ptr failure;
};

void trace_for_heapspy(TracerJob& job) {
  // `kill -9 %1` hits a whole process group, and `killall heapspy` all that have its name.
  setpgid(0, 0);
  prctl(PR_SET_NAME, "heapspy-tracer");
  static_cast<void>(std::signal(death_signal(), SIG_DFL));
  const sigset_t death = only_death_signal();
  sigprocmask(SIG_UNBLOCK, &death, nullptr);
  prctl(PR_SET_PDEATHSIG, death_signal());
  if (Pid{getppid()} != waiting_heapspy) return;
  try {
    job.work();
  } catch (...) {
    job.failure = std::current_exception();
  }
}

// The two processes share thread-local data, that of a sanitizer too, so they take strict turns.
[[gnu::no_sanitize_thread]] int start_tracer(void* job) {
  trace_for_heapspy(*static_cast<TracerJob*>(job));
  return static_cast<int>(syscall(SYS_exit_group, 0));
}

// Returns the signal that has killed the tracer, or 0; nothing if it could not be started.
[[gnu::no_sanitize_thread, gnu::noinline]] std::optional<int> start_and_await(TracerJob& job) {
  // The tracer uses the rest of this stack, below the room that heapspy's signal handlers need.
  constexpr std::size_t room_for_handlers = 64 << 10;
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  void* const stack = reinterpret_cast<void*>((here - room_for_handlers) / 16 * 16);
  const int tracer = __clone(start_tracer, stack, CLONE_VM | CLONE_FILES | SIGCHLD, &job);
  if (tracer < 0) return std::nullopt;
  siginfo_t end;
  while (syscall(SYS_waitid, P_PID, tracer, &end, WEXITED, nullptr) != 0) continue;
  return end.si_code == CLD_EXITED ? 0 : end.si_status;
}

}  // namespace

void run_in_tracer_process(const std::function<void()>& work) {
  if (waiting_heapspy) return work();
  listen_for_thread_changes();
  TracerJob job{work, nullptr};
  waiting_heapspy = Pid{getpid()};
  const std::optional<int> signal = start_and_await(job);
  waiting_heapspy.reset();
  // At a limit on tasks, heapspy has to be the tracer itself.
  if (!signal) return work();
  // The memory that they share is in an unknown state, so heapspy shares the tracer's fate.
  if (*signal != 0) {
    static_cast<void>(std::signal(*signal, SIG_DFL));
    static_cast<void>(std::raise(*signal));
    static_cast<void>(std::raise(SIGKILL));
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

DeferDeath::DeferDeath() {
  const sigset_t death = only_death_signal();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &death, &before);
  is_outermost_ = sigismember(&before, death_signal()) == 0;
  aim_injected_kills_at(waiting_heapspy);
}

DeferDeath::~DeferDeath() {
  if (!is_outermost_) return;
  aim_injected_kills_at(std::nullopt);
  const sigset_t death = only_death_signal();
  sigprocmask(SIG_UNBLOCK, &death, nullptr);
}

bool DeferDeath::is_due() {
  return waiting_heapspy && Pid{getppid()} != waiting_heapspy;
}

Pid heapspy_pid() {
  return waiting_heapspy.value_or(Pid{getpid()});
}

}  // namespace heapspy
