#include "attach/wait.h"

#include <sys/wait.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <map>

#include "attach/trace_request.h"

namespace heapspy {
namespace {

std::map<Pid, std::optional<Exit>> kept_exits;
std::atomic<std::uint32_t*> futex_to_clear;

sigset_t only_sigchld() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  return set;
}

TraceReport wait_for(idtype_t which, int id, int flags) {
  using enum TraceReport::Kind;
  siginfo_t info{};
  while (waitid(which, id, &info, WEXITED | flags) != 0) {
    if (errno != EINTR) return {nothing_traced};
  }
  if (info.si_pid == 0) return {};
  // Other stops have bits beyond a signal's number.
  if (info.si_code == CLD_TRAPPED)
    return {stopped, Tid{info.si_pid}, info.si_status < NSIG ? info.si_status : 0};
  // gVisor reports a traced task's stop as its death, by the number that marks a stop in a status.
  if (info.si_code == CLD_KILLED && WIFSTOPPED(info.si_status)) {
    siginfo_t cause{};
    trace_request(PTRACE_GETSIGINFO, Tid{info.si_pid}, 0L, &cause);
    return {stopped, Tid{info.si_pid}, is_trace_event(cause) ? 0 : cause.si_signo};
  }
  const Exit exit =
      info.si_code == CLD_EXITED ? Exit{.status = info.si_status} : Exit{.signal = info.si_status};
  if (const auto kept = kept_exits.find(Pid{info.si_pid}); kept != kept_exits.end())
    kept->second = exit;
  return {exited, Tid{info.si_pid}, exit.signal};
}

// With __WCLONE a wait sees every traced task, but no untraced child of fork.
TraceReport ask_traced(std::optional<Tid> tid, int flags) {
  return wait_for(tid ? P_PID : P_ALL, tid ? raw(*tid) : 0, flags | WSTOPPED | WNOHANG | __WCLONE);
}

// A look comes first, since a traced task reports its stops too, and those must stay.
bool reap(int id, int flags) {
  using enum TraceReport::Kind;
  const TraceReport::Kind found = wait_for(P_PID, id, flags | WNOWAIT).kind;
  if (found == exited) wait_for(P_PID, id, flags);
  return found == exited || found == nothing_traced;
}

std::optional<Exit> collect(Pid pid, int flags) {
  const auto kept = kept_exits.try_emplace(pid).first;
  if (!kept->second && !reap(raw(pid), flags)) return std::nullopt;
  return kept_exits.extract(kept).mapped();
}

}  // namespace

void keep_exit_of(Pid pid) {
  kept_exits[pid].reset();
}

std::optional<Exit> take_exit(Pid pid) {
  return collect(pid, WNOHANG);
}

std::optional<Exit> await_exit(Pid pid) {
  return collect(pid, 0);
}

TraceReport next_trace_report(std::optional<Tid> tid) {
  return ask_traced(tid, 0);
}

TraceReport next_trace_report_keeping_signals(std::optional<Tid> tid) {
  const TraceReport report = ask_traced(tid, WNOWAIT);
  const bool has_signal = report.kind == TraceReport::Kind::stopped && report.signal != 0;
  return report.tid == Tid{} || has_signal ? report : ask_traced(report.tid, 0);
}

bool reap_if_exited(Tid tid) {
  return reap(raw(tid), WNOHANG | __WCLONE);
}

void listen_for_thread_changes() {
  // The kernel sends no SIGCHLD if it is ignored, which a parent can leave us.
  static const bool listening = [] {
    const sigset_t set = only_sigchld();
    const auto clear_futex = [](int) {
      if (std::uint32_t* const futex = futex_to_clear)
        std::atomic_ref<std::uint32_t>(*futex).store(0);
    };
    return std::signal(SIGCHLD, clear_futex) != SIG_ERR &&
           sigprocmask(SIG_BLOCK, &set, nullptr) == 0;
  }();
  static_cast<void>(listening);
}

bool await_thread_change(Seconds timeout) {
  const sigset_t set = only_sigchld();
  const timespec limit = to_timespec(timeout);
  return sigtimedwait(&set, nullptr, &limit) > 0;
}

WakeAtThreadChange::WakeAtThreadChange(std::uint32_t& futex) {
  futex_to_clear = &futex;
  const sigset_t set = only_sigchld();
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

WakeAtThreadChange::~WakeAtThreadChange() {
  const sigset_t set = only_sigchld();
  sigprocmask(SIG_BLOCK, &set, nullptr);
  futex_to_clear = nullptr;
}

}  // namespace heapspy
