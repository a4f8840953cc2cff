#include "attach/traced_tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

template <typename Action>
void for_each_task_without_allocating(const char* path, const Action& action) {
  const Descriptor directory(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = getdents64(directory.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer.at(offset));
      if (const auto tid = parse_integer<int>(entry->d_name)) action(Tid{*tid});
      offset += entry->d_reclen;
    }
  }
}

bool is_leaving_transfer_early(const StoppedThread& thread) {
  const MachineState& state = thread.state();
  if (!Transfer::is_known(state.call_number()) || state.call_result() <= 0) return false;
  const auto call = state.ended_call(thread.tid());
  return call && Transfer::of(thread.tid(), *call, state.call_result()) &&
         !thread.is_entering_call();
}

bool lacks_memory(Tid tid) {
  std::array<char, 32> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/{}/exe", raw(tid));
  return access(path.data(), F_OK) != 0 && errno == ENOENT;
}

}  // namespace

TracedTasks::TracedTasks(Pause& pause, InterruptedCalls& calls) : calls_(calls) {
  for (const StoppedThread& thread : pause.threads()) tasks_.insert(thread.tid());
  note_receiver(leader_of(pause.process().pid()));
  for (StoppedThread& thread : pause.take_threads()) {
    thread.trace_spawns();
    resume(std::move(thread));
  }
}

// An ignored signal is queued for a traced process. It can wake one thread and be taken by another,
// and the first then returns EINTR without ever stopping. So a thread that has been seen in a call
// such as epoll_wait, or in a transfer, is stopped at each of its system calls.
void TracedTasks::resume(StoppedThread thread) {
  const Tid tid = thread.tid();
  if (fails_after_any_wake_up(thread.state().call_number()) ||
      (thread.call_starts_over() && is_in_finisher(thread)))
    fragile_.insert(tid);
  const bool is_timed = timeouts_.keep_time(thread);
  if (is_timed) timed_.insert(tid);
  if (tasks_.size() > 1 && !thread.is_between_signals()) await_taker_of_signals(thread);
  if ((is_timed || (tasks_.size() > 1 && fragile_.contains(tid))) &&
      thread.kind() != StopKind::job_control) {
    std::move(thread).run_to_system_call();
  } else {
    timed_.erase(tid);
    std::move(thread).resume();
  }
}

// A signal that comes while its receiver is stopped wakes another thread. That one has to take it,
// and so stop: otherwise its call returns early, unseen.
void TracedTasks::await_taker_of_signals(const StoppedThread& thread) const {
  const auto is_about_to_be_taken = [&](int signal) {
    return ignores_signal(thread.tid(), signal) && std::ranges::any_of(tasks_, [&](Tid other) {
             const auto status = TaskStatus::read(other);
             return status && status->is_running() && !status->has_signal("SigBlk", signal) &&
                    status->has_signal("ShdPnd", signal);
           });
  };
  for (const Deadline deadline(Seconds(0.05));
       std::ranges::any_of(thread.shared_signals(), is_about_to_be_taken) && !deadline.passed();)
    nap(Seconds(50e-6));
}

StoppedThread TracedTasks::give_up(StoppedThread thread) {
  drop(thread.tid());
  return thread;
}

void TracedTasks::ask_to_stop(Tid tid) {
  wanted_.insert(tid);
  interrupt(tid);
}

// A call starts again only by way of an ordinary stop, and only there can a thread be let go.
void TracedTasks::pass_system_call(StoppedThread thread) {
  const Tid tid = thread.tid();
  const bool is_fragile = fails_after_any_wake_up(thread.state().call_number());
  const bool is_timed = timed_.contains(tid);
  const bool is_leaving = (is_fragile || is_timed) && !thread.is_entering_call();
  const bool was_woken =
      is_leaving && (thread.hide_interruption() || is_restart_code(thread.state().call_result()));
  if (was_woken) timeouts_.note_wake_up(thread);
  if (is_leaving && !was_woken) {
    timeouts_.note_call_ended(tid);
    timed_.erase(tid);
  }
  if (!fragile_.contains(tid) && !timed_.contains(tid) && !wanted_.contains(tid)) {
    std::move(thread).run_to_next_stop();
  } else if (was_woken || wanted_.contains(tid) || is_leaving_transfer_early(thread)) {
    interrupt(tid);
    std::move(thread).run_to_next_stop();
  } else {
    std::move(thread).run_to_system_call();
  }
}

std::vector<StoppedThread> TracedTasks::await_stops(Seconds timeout) {
  for (const Tid tid : timeouts_.look()) interrupt(tid);
  std::vector<StoppedThread> stops;
  collect(stops);
  if (stops.empty() && exited_.empty() && await_thread_change(timeout)) collect(stops);
  return stops;
}

// The kernel reports the newest task first, so one that stops again and again hides the older ones.
// After two looks in a row that end before the reports do, each task is asked by its id.
void TracedTasks::collect(std::vector<StoppedThread>& stops) {
  const auto next_report = keeps_signals_ ? next_trace_report_keeping_signals : next_trace_report;
  const bool was_behind = std::exchange(is_behind_, false);
  for (std::size_t turns = 4 * tasks_.size() + 16; turns > 0; --turns) {
    const TraceReport report = next_report({});
    if (report.tid == Tid{}) return;
    take_report(report, stops);
    if (keeps_signals_ && report.kind == TraceReport::Kind::stopped && report.signal != 0) break;
  }
  is_behind_ = true;
  if (!was_behind) return;
  for (const Tid tid : std::vector(tasks_.begin(), tasks_.end())) {
    if (const TraceReport report = next_report(tid); report.tid != Tid{})
      take_report(report, stops);
  }
}

void TracedTasks::take_report(const TraceReport& report, std::vector<StoppedThread>& stops) {
  const auto [kind, tid, signal] = report;
  if (tasks_.insert(tid).second) unannounced_.insert(tid);
  if (kind == TraceReport::Kind::exited) {
    forget(tid, signal);
    return;
  }
  // Mending its call may have taken it through further stops.
  if (std::ranges::find(stops, tid, &StoppedThread::tid) != stops.end()) return;
  auto thread = StoppedThread::find(tid);
  if (!thread) {
    // It has been killed, or has started a program whose registers are of another kind.
    trace_request(PTRACE_DETACH, tid, 0L, long{signal});
  } else if (thread->kind() == StopKind::system_call &&
             (fragile_.contains(tid) || timed_.contains(tid))) {
    pass_system_call(std::move(*thread));
  } else {
    wanted_.erase(tid);
    note_stop(*thread);
    stops.push_back(std::move(*thread));
  }
}

// In a process with signals or children, a transfer is better found before a signal finds it.
void TracedTasks::find_transfers() {
  if (tasks_.size() < 2 || !next_search_.passed()) return;
  const Stopwatch searching;
  for (const Tid tid : tasks_) {
    if (fragile_.contains(tid)) continue;
    const BlockedCall call = blocking_call_of(tid);
    const auto status = Transfer::of(tid, call) ? TaskStatus::read(tid) : std::nullopt;
    if (!status || !status->is_asleep() || calls_.fragile_call(tid, call)) continue;
    fragile_.insert(tid);
    interrupt(tid);
  }
  next_search_ = Deadline(std::min(searching.elapsed() * 50, Seconds(1)));
}

void TracedTasks::note_stop(StoppedThread& thread) {
  const Tid tid = thread.tid();
  if (thread.kind() == StopKind::signal || thread.kind() == StopKind::spawn) find_transfers();
  if (thread.kind() == StopKind::signal || thread.is_between_signals()) {
    calls_.mend(thread);
    if (thread.call_starts_over()) timeouts_.note_wake_up(thread);
  } else if (thread.kind() == StopKind::spawn) {
    note_receiver(tid);
    const auto child = thread.other_task();
    if (child && unannounced_.erase(*child) == 0) tasks_.insert(*child);
  } else if (thread.kind() == StopKind::exec) {
    // The thread that calls exec takes the leader's id, and its own is never heard of again.
    fragile_.erase(tid);
    timed_.erase(tid);
    timeouts_.note_call_ended(tid);
    const auto former = thread.other_task();
    if (former && *former != tid) forget(*former);
  }
}

void TracedTasks::drop(Tid tid) {
  for (auto* const set : {&tasks_, &fragile_, &timed_, &wanted_}) set->erase(tid);
  timeouts_.forget(tid);
}

void TracedTasks::forget(Tid tid, int signal) {
  drop(tid);
  exited_.push_back({tid, signal});
}

bool release_all_traced(Pid pid, void (*visit)(StoppedThread&)) {
  const auto release_if_stopped = [visit](Tid tid) {
    auto thread = StoppedThread::find(tid);
    if (!thread) return;
    if (thread->kind() != StopKind::breakpoint && thread->has_unreported_trap()) {
      std::move(*thread).run_to_next_stop();
    } else {
      visit(*thread);
    }
  };
  std::array<char, 32> threads{};
  fmt::format_to_n(threads.data(), threads.size() - 1, "/proc/{}/task", raw(pid));
  for (const Deadline deadline(Seconds(2)); !deadline.passed(); nap(Seconds(0.0005))) {
    // A leader that has exited alone stays traced, and never stops. It has no memory to show.
    bool traces_any = false;
    // A stop that was already consumed is found only by asking. Only our own tracees answer.
    for (const char* directory : {static_cast<const char*>(threads.data()), "/proc"}) {
      for_each_task_without_allocating(directory, [&](Tid tid) {
        if (!interrupt(tid)) return;
        traces_any |= tid != leader_of(pid) || !lacks_memory(tid);
        release_if_stopped(tid);
      });
    }
    TraceReport report = next_trace_report();
    for (; report.tid != Tid{}; report = next_trace_report()) {
      traces_any = true;
      release_if_stopped(report.tid);
    }
    if (report.kind == TraceReport::Kind::nothing_traced || !traces_any) return true;
  }
  return false;
}

bool visit_thread(Tid tid, void (*visit)(StoppedThread&)) {
  if (seize(tid) != 0) return false;
  for (const Deadline deadline(Seconds(1)); interrupt(tid) && !deadline.passed();
       nap(Seconds(0.0005))) {
    if (auto thread = StoppedThread::find(tid)) {
      visit(*thread);
      return true;
    }
  }
  return false;
}

}  // namespace heapspy
