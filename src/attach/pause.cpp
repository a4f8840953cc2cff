#include "attach/pause.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "attach/control_groups.h"
#include "attach/follower.h"
#include "attach/procfs.h"
#include "attach/refusal.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/random_seed.h"

namespace heapspy {
namespace {

constexpr Seconds wait_for_good_moment{0.2};
constexpr Seconds longest_hold_for_straggler{0.05};
constexpr Seconds longest_hold_for_starved{0.5};
constexpr Seconds longest_moving_on{0.01};
constexpr Seconds give_up_after{5};
// Another heapspy traces the process only for a pause.
constexpr Seconds wait_for_other_tracer{0.5};

// It may also have stopped just now.
bool needs_only_processor(Tid tid) {
  const auto status = TaskStatus::read(tid);
  return status && (status->is_running() || status->is_stopped_by_tracer());
}

// PTRACE_SEIZE waits for an exec to finish, and the exec waits for us to collect the threads that
// it killed. Only a signal handler can do that, since the kernel restarts the request.
class ReapWhileSeizing {
 public:
  explicit ReapWhileSeizing(std::span<const Tid> candidates) {
    threads = candidates;
    struct sigaction action{};
    action.sa_flags = SA_RESTART;
    action.sa_handler = [](int) {
      const int saved = errno;
      for (const Tid tid : threads) reap_if_exited(tid);
      errno = saved;
    };
    sigaction(SIGCONT, &action, &previous_);
  }
  ReapWhileSeizing(const ReapWhileSeizing&) = delete;
  ReapWhileSeizing& operator=(const ReapWhileSeizing&) = delete;
  ~ReapWhileSeizing() { sigaction(SIGCONT, &previous_, nullptr); }

 private:
  static inline std::span<const Tid> threads;
  struct sigaction previous_{};
};

}  // namespace

Pause::Pause(const Process& process, InterruptedCalls& calls, Seconds& longest,
             const std::function<void()>& meanwhile, IfFragile if_fragile)
    : process_(process), calls_(calls), longest_(longest) {
  if (read_freezer(process.pid()) == Freezer::frozen_v1) throw frozen_error(process.pid());
  try {
    const Deadline deadline(give_up_after);
    while (true) {
      await_good_moment(meanwhile, if_fragile);
      if (try_to_stop_all()) break;
      // A thread in vfork or in an uninterruptible sleep must not hold up the others.
      release();
      collect_stops(deadline.remaining());
      release();
      if (!deadline.passed()) continue;
      if (read_freezer(process.pid()) != Freezer::thawed) throw frozen_error(process.pid());
      throw TargetError(
          fmt::format("thread {} does not stop: it is in vfork or an uninterruptible sleep",
                      stopping_.empty() ? raw(process.pid()) : raw(stopping_.front())),
          "try again when it has woken");
    }
    if (threads_.empty() || process.is_gone()) throw TargetGone();
    fault_point("pause.stopped");
  } catch (const TracerConflict&) {
    // The other tracer may be about to erase a finisher, into which a stop could send a thread. The
    // tracer process need not stop the threads that it has seized, since its exit lets them go.
    give_up(heapspy_pid() == Pid{getpid()});
    throw;
  } catch (...) {
    give_up(true);
    throw;
  }
}

// Only a stopped thread can be detached.
void Pause::give_up(bool stops_the_rest) {
  if (stops_the_rest) interrupt_all(stopping_);
  collect_stops(stops_the_rest || mending_ ? longest_hold_for_straggler : Seconds::zero());
  release();
}

void Pause::interrupt_all(std::span<const Tid> threads) {
  if (!mending_ && !threads.empty()) mending_.emplace();
  for (const Tid tid : threads) interrupt(tid);
}

Pause::~Pause() {
  release();
}

// Each thread is looked up once, and most of them before any is stopped.
std::vector<Tid> Pause::list_user_threads() {
  std::vector<Tid> threads = list_threads(process_.pid());
  std::erase_if(threads, [this](Tid tid) {
    const auto [entry, is_new] = is_kernel_worker_.try_emplace(tid);
    if (is_new) entry->second = TaskStat::read(tid).value_or(TaskStat{}).is_kernel_worker;
    return entry->second;
  });
  return threads;
}

void Pause::await_good_moment(const std::function<void()>& meanwhile, IfFragile if_fragile) {
  Follower* const follower = process_.follower();
  if (follower != nullptr && follower->is_held()) return;
  std::vector<Tid> threads = list_user_threads();
  const Stopwatch waiting;
  // A thread that has been woken seems to run, but is in its call until it gets a processor.
  std::unordered_map<Tid, Deadline> leaving;
  while (true) {
    if (follower != nullptr) follower->serve();
    std::erase_if(threads, [&](Tid tid) {
      const BlockedCall call = blocking_call_of(tid);
      if (fails_after_any_wake_up(call.number) || Transfer::is_known(call.number))
        fragile_.insert(tid);
      const auto fragile_call = calls_.fragile_call(tid, call);
      if (fragile_call && waiting.elapsed() > longest_wait_for_fragile_call) {
        if (if_fragile == IfFragile::go_ahead) return true;
        throw fragile_call_error(tid, *fragile_call);
      }
      if (fragile_call || (starts_task(call.number) && waiting.elapsed() < wait_for_good_moment)) {
        leaving.insert_or_assign(tid, Deadline(longest_hold_for_straggler));
        return false;
      }
      return call.number >= 0 || !leaving.contains(tid) || leaving.at(tid).passed();
    });
    if (threads.empty()) return;
    meanwhile();
    nap(Seconds(0.001));
  }
}

bool Pause::try_to_stop_all() {
  // A running thread can start another, so this repeats until a look finds none that is new.
  for (const Deadline deadline(give_up_after); !deadline.passed();) {
    interrupt_new_threads();
    if (stopping_.empty()) return true;
    fault_point("pause.interrupted");
    // A thread that only lacks a processor is waited for. If it went on being traced while the
    // others ran, its signals would wake them.
    const Deadline starving(longest_hold_for_starved);
    do {
      collect_stops(longest_hold_for_straggler);
    } while (!stopping_.empty() && std::ranges::all_of(stopping_, needs_only_processor) &&
             !starving.passed());
    if (!stopping_.empty()) return false;
    const auto status = TaskStatus::read(leader_of(process_.pid()));
    if (status && status->number("Threads") == threads_.size()) return true;
  }
  return false;
}

// A signal for a traced thread that is stopped, or has yet to run since its last stop, wakes
// another. That one's call can be mended only if it stops too. So the receivers of signals come
// after all the others, and a thread that was born meanwhile is not left for the next round.
void Pause::interrupt_new_threads() {
  interrupt_all(seize_new_threads(Receivers::left_out));
  const std::vector<Tid> receivers = seize_new_threads(Receivers::included);
  if (receivers.empty()) return;
  fault_point("pause.seized");
  interrupt_all(receivers);
  interrupt_all(seize_new_threads(Receivers::included));
}

// Returns them, in the order in which to stop them.
std::vector<Tid> Pause::seize_new_threads(Receivers which) {
  std::unordered_set<Tid> held(stopping_.begin(), stopping_.end());
  for (const StoppedThread& thread : threads_) held.insert(thread.tid());
  std::vector<Tid> fresh = list_user_threads();
  std::erase_if(fresh, [&](Tid tid) { return held.contains(tid); });
  // Any thread may fork in the meantime, so those with the most to lose go first.
  std::ranges::stable_partition(fresh, [&](Tid tid) { return fragile_.contains(tid); });
  const auto receivers = std::ranges::stable_partition(
      fresh, [&](Tid tid) { return !is_sent_signals(process_.pid(), tid); });
  receivers_.insert(receivers.begin(), receivers.end());
  if (which == Receivers::left_out) fresh.erase(receivers.begin(), receivers.end());

  std::vector<Tid> everyone = fresh;
  everyone.insert(everyone.end(), held.begin(), held.end());
  const ReapWhileSeizing reaper(everyone);
  if (!held_) held_.emplace();
  const auto before = std::ssize(stopping_);
  for (const Tid tid : fresh) take_hold_of(tid);
  return {stopping_.begin() + before, stopping_.end()};
}

void Pause::take_hold_of(Tid tid) {
  if (const int error = seize(tid); error != 0) {
    if (error == ESRCH || has_exited(tid)) return;
    if (process_.is_gone()) throw TargetGone();
    // It may be ours already, through a follower or from a pause that gave up on it.
    if (!interrupt(tid)) throw TracerConflict(refusal_with_cause(process_.pid(), tid, error));
  }
  stopping_.push_back(tid);
}

bool Pause::move_on_from(const std::function<bool(const StoppedThread&)>& is_in_bad_place) {
  const Deadline deadline(longest_moving_on);
  // On a busy machine a thread may not get to run at once.
  for (Seconds time(10e-6); !deadline.passed(); time *= 1.5) {
    std::erase_if(threads_, [&](StoppedThread& thread) {
      if (thread.kind() != StopKind::interrupt || !is_in_bad_place(thread)) return false;
      stopping_.push_back(thread.tid());
      std::move(thread).run_to_next_stop();
      return true;
    });
    if (stopping_.empty()) return true;
    nap(std::min(time, deadline.remaining()));
    interrupt_all(stopping_);
    collect_stops(longest_hold_for_straggler);
    if (stopping_.empty() && try_to_stop_all()) continue;
    release();
    collect_stops(give_up_after);
    throw TargetError("a thread does not stop", "try again");
  }
  return std::ranges::none_of(threads_, is_in_bad_place);
}

// Stopping a streaming thread nearly always finds it in a transfer. So each is followed to the end
// of its call instead, and stopped there, before it can begin another.
std::optional<StoppedThread> Pause::see_transfers_out(Seconds patience) {
  const auto follow = [this](StoppedThread& thread) {
    if (thread.kind() == StopKind::job_control || !is_in_finisher(thread)) return false;
    stopping_.push_back(thread.tid());
    std::move(thread).run_to_system_call();
    return true;
  };
  // A tracer's death at the entry of a call wakes the thread in that call.
  const DeferDeath following;
  std::erase_if(threads_, follow);
  for (const Deadline deadline(patience); !stopping_.empty();) {
    if (std::ranges::any_of(threads_, is_in_finisher) || deadline.passed() ||
        DeferDeath::is_due()) {
      release();
      interrupt_all(stopping_);
      collect_stops(give_up_after);
      return std::nullopt;
    }
    release();
    await_thread_change(Seconds(0.002));
    fault_point_in_cleanup("pause.following");
    std::erase_if(stopping_, [this](Tid tid) {
      auto thread = StoppedThread::find(tid);
      if (!thread) return reap_if_exited(tid);
      if (thread->kind() == StopKind::system_call && thread->is_entering_call()) {
        std::move(*thread).run_to_system_call();
        return false;
      }
      if (thread->kind() == StopKind::system_call) stop_between_signals(*thread);
      calls_.mend(threads_.emplace_back(std::move(*thread)));
      return true;
    });
    std::erase_if(threads_, follow);
  }
  if (threads_.empty() || std::ranges::any_of(threads_, is_in_finisher)) return std::nullopt;
  StoppedThread last = std::move(threads_.back());
  threads_.pop_back();
  return last;
}

// Ends when no thread has stopped for `patience`.
void Pause::collect_stops(Seconds patience) {
  const Tid leader = leader_of(process_.pid());
  Deadline deadline(patience);
  bool quiet = false;
  while (true) {
    const std::size_t settled = std::erase_if(stopping_, [&](Tid tid) {
      if (auto thread = StoppedThread::find(tid)) {
        // A follower has some threads stop at their system calls.
        if (thread->kind() == StopKind::system_call) {
          std::move(*thread).run_to_interrupt();
          return false;
        }
        calls_.mend(threads_.emplace_back(std::move(*thread)));
        return true;
      }
      // A leader that exits alone reports nothing until the last thread does.
      return reap_if_exited(tid) || (quiet && tid == leader && has_exited(tid));
    });
    if (settled > 0) deadline = Deadline(patience);
    if (stopping_.empty()) mending_.reset();
    if (stopping_.empty() || deadline.passed()) return;
    quiet = !await_thread_change(Seconds(0.001));
  }
}

void Pause::release() {
  // Children exit all the time, and signals from outside are rare. Among equals, a thread that
  // would turn a stray signal into EINTR goes last.
  // Asking about each of many threads again would double the pause.
  constexpr std::size_t few = 64;
  const auto is_parent = [this](Tid tid) {
    return (threads_.size() <= few || receivers_.contains(tid)) && has_children(tid);
  };
  std::multimap<std::pair<int, bool>, StoppedThread*> order;
  for (StoppedThread& thread : threads_) {
    const int turn = is_parent(thread.tid())                     ? 0
                     : thread.tid() == leader_of(process_.pid()) ? 1
                                                                 : 2;
    order.insert({{turn, thread.state().restart() == Restart::same_call_unless_handled}, &thread});
  }
  std::vector<Tid> released;
  for (const auto& [turn, thread] : order) {
    released.push_back(thread->tid());
    let_go(process_, std::move(*thread));
  }
  threads_.clear();
  if (held_) longest_ = std::max(longest_, held_->elapsed());
  held_.reset();
  // One that was killed during the pause is still ours, and its parent waits until we collect it.
  for (const Tid tid : released) reap_if_exited(tid);
}

// Two that each hold some of the threads both let go, and come back after different times.
void outwait_other_tracer(const std::function<void()>& attempt) {
  for (const Stopwatch trying;;) {
    try {
      return attempt();
    } catch (const TracerConflict&) {
      if (trying.elapsed() > wait_for_other_tracer) throw;
    }
    constexpr std::uint64_t steps = 1000;
    nap((trying.elapsed() + Seconds(0.002)) * static_cast<double>(random_seed() % steps) / steps);
  }
}

bool is_sent_signals(Pid pid, Tid tid) {
  return tid == leader_of(pid) || has_children(tid);
}

TargetError fragile_call_error(Tid tid, std::string_view call) {
  return {fmt::format("thread {} is blocked in a {} that stopping it could cut short, and that "
                      "heapspy could not finish",
                      raw(tid), call),
          "try again when the other end has caught up"};
}

void check_right_to_trace(const Process& process) {
  if (process.follower() != nullptr) return;
  if (read_freezer(process.pid()) == Freezer::frozen_v1) throw frozen_error(process.pid());
  // Opening its memory has passed the same permission check as an attach. What is left is another
  // tracer, and a filter on the ptrace call.
  const Deadline deadline(wait_for_other_tracer);
  const auto is_traced = [](Tid tid) {
    const auto status = TaskStatus::read(tid);
    return status && !status->has_exited() && status->number("TracerPid") != 0;
  };
  for (const Tid tid : list_threads(process.pid())) {
    for (; is_traced(tid); nap(Seconds(0.001))) {
      if (deadline.passed()) refuse_with_cause(process.pid(), tid, EPERM);
    }
  }
  if (seize(Tid{0}) != ESRCH) refuse_with_cause(process.pid(), leader_of(process.pid()), EPERM);
}

}  // namespace heapspy
