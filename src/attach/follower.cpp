#include "attach/follower.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "attach/procfs.h"
#include "base/error.h"

namespace heapspy {
namespace {

constexpr Seconds longest_wait_for_task{1};

bool is_process(Tid task) {
  return TaskStatus::read(task).value_or(TaskStatus("")).number("Tgid") == unsigned(raw(task));
}

}  // namespace

void let_go(const Process& process, StoppedThread thread) {
  if (Follower* const follower = process.follower()) follower->take_back(std::move(thread));
}

Follower::Follower(StoppedThread first, std::optional<Origin> origin, HandOver hand_over,
                   const InterruptedCalls::FindPlaces& find_places)
    : pid_(Pid{raw(first.tid())}),
      hand_over_(std::move(hand_over)),
      stage_(!origin                  ? Stage::running
             : origin == Origin::exec ? Stage::at_exec
                                      : Stage::stopping),
      calls_(permission_, find_places),
      known_{first.tid()} {
  tasks_.note_receiver(first.tid());
  keep_exit_of(pid_);
  first.trace_spawns();
  take_back(std::move(first));
}

Follower::~Follower() {
  try {
    stop();
  } catch (const std::exception&) {
    return;  // The kernel detaches when this heapspy exits.
  }
}

void Follower::serve(Seconds timeout) {
  // A child of vfork that is left waiting would keep its parent out of the next pause.
  for (const Deadline deadline(longest_wait_for_task); !has_ended() && !is_dying();
       timeout = Seconds(0.01)) {
    take_stops(timeout);
    for (const auto [tid, signal] : tasks_.take_exited()) {
      for (std::set<Tid>* const tasks : {&known_, &borrowers_, &announced_, &unannounced_})
        tasks->erase(tid);
      if (tid != leader_of(pid_)) continue;
      exit_ = take_exit(pid_);
      stop();
    }
    std::erase_if(announced_, has_exited);
    if (announced_.empty() || deadline.passed()) return;
  }
}

// Parents come last, since each would otherwise take its child's stop a second time.
void Follower::take_stops(Seconds timeout) {
  std::vector<StoppedThread> stops = tasks_.await_stops(timeout);
  for (const bool takes_parents : {false, true}) {
    for (StoppedThread& thread : stops) {
      if ((thread.kind() == StopKind::spawn) == takes_parents) take_back(std::move(thread));
    }
  }
}

void Follower::take_back(StoppedThread thread) {
  const Tid tid = thread.tid();
  if (has_ended_early_) return;
  if (thread.kind() == StopKind::spawn) note_spawn(thread);
  if (tid == leader_of(pid_)) {
    take_leader(std::move(thread));
  } else if (thread.kind() == StopKind::exec) {
    known_.erase(tid);
    borrowers_.erase(tid);
    take_child(std::move(thread), Origin::exec);
  } else if (known_.contains(tid)) {
    resume(std::move(thread));
  } else {
    take_newcomer(std::move(thread));
  }
}

// A parent may want to trace its child at once, so it goes on only when that has been let go.
void Follower::note_spawn(const StoppedThread& parent) {
  const auto task = parent.other_task();
  if (!task || unannounced_.erase(*task) != 0) return;
  announced_.insert(*task);
  if (hand_over_ || !is_process(*task)) return;
  if (auto child = await_stop(*task, Deadline(longest_wait_for_task)))
    take_newcomer(std::move(*child));
}

void Follower::take_newcomer(StoppedThread task) {
  const Tid tid = task.tid();
  if (announced_.erase(tid) == 0) unannounced_.insert(tid);
  const bool is_child = is_process(tid);
  if (is_child && (!hand_over_ || has_own_memory(task))) {
    take_child(std::move(task), Origin::fork);
    return;
  }
  known_.insert(tid);
  if (is_child) borrowers_.insert(tid);
  resume(std::move(task));
}

void Follower::take_leader(StoppedThread thread) {
  // A program that gets this far without a thread pointer will never have one.
  constexpr int most_stops = 10'000;
  const StopKind kind = thread.kind();
  if (kind == StopKind::exec && !(stage_ == Stage::loading && loading_stops_ == 0))
    stage_ = Stage::at_exec;
  if (stage_ == Stage::loading && (thread.state().thread_pointer() || kind == StopKind::spawn ||
                                   ++loading_stops_ == most_stops))
    stage_ = Stage::stopping;
  if (stage_ == Stage::stopping && thread.is_between_signals()) stage_ = Stage::held;

  if (stage_ == Stage::at_exec || stage_ == Stage::held) {
    std::move(thread).leave_stopped();
  } else if (stage_ == Stage::stopping) {
    std::move(thread).run_to_interrupt();
  } else if (stage_ == Stage::loading && kind != StopKind::job_control) {
    std::move(thread).run_to_system_call();
  } else {
    resume(std::move(thread));
  }
}

void Follower::resume(StoppedThread thread) {
  const bool has_signal =
      thread.kind() == StopKind::signal || thread.kind() == StopKind::breakpoint;
  if (has_signal && thread.signal() != 0 && may_hold_dying_ && stage_ == Stage::running &&
      dying_.value_or(thread.tid()) == thread.tid() && !borrowers_.contains(thread.tid()) &&
      would_die_of(thread.tid(), thread.signal())) {
    dying_ = thread.tid();
    std::move(thread).leave_stopped();
  } else {
    tasks_.resume(std::move(thread));
  }
}

void Follower::let_die() {
  may_hold_dying_ = false;
  if (auto thread = StoppedThread::find(std::exchange(dying_, {}).value_or(Tid{})))
    take_back(std::move(*thread));
}

// kcmp would answer this, but many kernels and containers lack it. So a word that is no longer on
// the new task's stack is changed for a moment, and looked for in the parent.
bool Follower::has_own_memory(const StoppedThread& task) const {
  const Address place = (task.state().sp() - red_zone - word_size).align_down(word_size);
  const auto word = peek(task.tid(), place);
  if (!word || !poke(task.tid(), place, ~*word)) return false;
  const Descriptor parent = Descriptor::open(
      proc_path(find_live_thread(pid_).value_or(leader_of(pid_)), "mem"), O_RDONLY);
  MachineWord seen = *word;
  const bool is_shared =
      pread(parent.get(), &seen, sizeof seen, static_cast<off_t>(place.value())) == sizeof seen &&
      seen == ~*word;
  poke(task.tid(), place, *word);
  return !is_shared;
}

void Follower::take_child(StoppedThread child, Origin origin) {
  child = tasks_.give_up(std::move(child));
  if (hand_over_) {
    has_let_any_go_ |= !hand_over_(std::move(child), origin);
  } else {
    unfollowed_.let_go(std::move(child));
  }
}

void Follower::load() {
  stage_ = Stage::loading;
  loading_stops_ = 0;
  may_hold_dying_ = true;
  known_ = borrowers_;
  if (auto thread = StoppedThread::find(leader_of(pid_))) take_leader(std::move(*thread));
}

void Follower::start(bool is_running_already) {
  if (stage_ != Stage::held) return;
  stage_ = Stage::running;
  if (auto thread = is_running_already ? std::nullopt : StoppedThread::find(leader_of(pid_)))
    resume(std::move(*thread));
}

void Follower::await_outcome() {
  let_die();
  while (!is_at_exec() && !has_ended()) {
    // A probe that traces the threads by itself may have collected the exit.
    if (exit_ = take_exit(pid_); exit_) stop();
    serve(Seconds(0.01));
  }
}

void Follower::stop() {
  if (has_ended()) return;
  let_die();
  if (!exit_) serve();
  if (has_ended()) return;
  // A parent can run on, and exit, before the exec of its child of vfork has been reported.
  for (const Deadline deadline(longest_wait_for_task); exit_ && !deadline.passed();) {
    for (std::set<Tid>* const tasks : {&borrowers_, &announced_}) std::erase_if(*tasks, has_exited);
    if (borrowers_.empty() && announced_.empty()) break;
    take_stops(Seconds(0.01));
  }
  stage_ = Stage::ended;
  has_ended_early_ = !exit_;
  try {
    // A pause lets the threads go in an order that wakes none with EINTR.
    Seconds length{};
    if (!exit_) {
      const Process process(pid_, this);
      // Only a stopped thread can be let go, so there is no refusing.
      const Pause pause(process, calls_, length, [] {}, Pause::IfFragile::go_ahead);
    }
  } catch (const TargetError& error) {
    static_cast<void>(error);  // What is left is let go in any order.
  }
  if (next_trace_report_keeping_signals().kind == TraceReport::Kind::nothing_traced) return;
  release_all_traced(pid_, [](StoppedThread& thread) {
    if (thread.kind() == StopKind::system_call) std::move(thread).run_to_interrupt();
  });
}

}  // namespace heapspy
