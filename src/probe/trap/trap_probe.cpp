#include "probe/trap/trap_probe.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "attach/follower.h"
#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "probe/jump/removal.h"

namespace heapspy {

namespace {

bool any_task(Tid /*tid*/) {
  return true;
}

}  // namespace

TrapProbe::TrapProbe(const ProbeContext& context) : context_(context) {
  outwait_other_tracer([this] { attach(); });
}

TrapProbe::~TrapProbe() {
  try {
    detach();
  } catch (...) {
    TrapJournal::restore_target_after_crash();
  }
}

void TrapProbe::attach() {
  Target& target = context_.target;
  sites_.emplace(target);
  calls_.emplace(context_, *sites_);
  leaving_ = false;
  Pause pause(target.process, target.interrupted_calls, target.longest_pause);
  // Another heapspy may have put its jumps in since this one looked.
  if (target.process.follower() == nullptr) {
    target.modules.refresh();
    refuse_if_watched(target, find_stub_pieces(target.process, target.modules.memory_map()));
  }
  const StoppedThread& writer = pause.threads().front();
  try {
    for (const Hook& hook : context_.hooks.all()) {
      if (hook.signature.is_only_for_stub()) continue;
      if (target.modules.is_loaded(hook.module) && !sites_->hook(writer, hook.patch)) {
        if (target.process.is_gone()) throw TargetGone();
        // Jumps are no way on if the code cannot be written, so that is refused for what it is.
        const Address code = instruction_at(hook.patch);
        writer.write_code(code, target.process.read_bytes(code, trap_length));
        throw TargetError(
            fmt::format("cannot set a trap on {}: there are no spare code bytes near it",
                        hook.name),
            has_jump_breakpoints ? "use --breakpoints jump" : "");
      }
      fault_point("trap.planted");
    }
    for (const StoppedThread& thread : pause.threads()) known_.insert(thread.tid());
    tasks_.emplace(pause, target.interrupted_calls);
  } catch (...) {
    if (!pause.threads().empty()) sites_->restore_everything(writer);
    throw;
  }
}

void TrapProbe::pump(Seconds timeout) {
  context_.hooks.add_swaps([](std::span<const Hook> /*hooks*/) -> bool {
    throw TargetError("that needs jump breakpoints", "");
  });
  std::vector<StoppedThread> stops = tasks_->await_stops(timeout);
  const Stopwatch holding;
  for (const auto [tid, signal] : tasks_->take_exited()) {
    if (tid == leader_of(context_.target.process.pid()) && signal != 0) fatal_signal_ = signal;
    known_.erase(tid);
    vfork_children_.erase(tid);
    calls_->on_thread_exit(tid);
  }
  for (StoppedThread& thread : stops) {
    handle(std::move(thread));
    statistics_.sampling_time += holding.elapsed();
  }
  retry_held();
  if (const auto call = std::exchange(exit_call_, {})) {
    const absl::Cleanup release = [this] { release_gathered(); };
    context_.on_exit(*call);
  }
}

void TrapProbe::hold_still(const StillWork& work) {
  if (const auto refusal = await_fragile_calls()) throw *refusal;
  const int most_attempts = work.is_bad_place ? 20 : 1;
  const Stopwatch holding;
  const absl::Cleanup release = [&] {
    release_gathered();
    context_.target.longest_pause = std::max(context_.target.longest_pause, holding.elapsed());
  };
  for (int attempt = 1;; ++attempt) {
    if (!gather()) throw TargetError("a thread does not stop", "");
    if (attempt == most_attempts) break;
    const auto moved = std::erase_if(*gathered_, [&](StoppedThread& thread) {
      if (thread.kind() != StopKind::interrupt || !work.is_bad_place(thread.state().pc()))
        return false;
      tasks_->resume(std::move(thread));
      return true;
    });
    if (moved == 0) break;
    nap(Seconds(10e-6));
  }
  work.run(*gathered_);
}

// Says why the threads had better not be stopped, if that is still so after a wait.
std::optional<TargetError> TrapProbe::await_fragile_calls() {
  std::unordered_set<Tid> threads = tasks_->tasks();
  for (const Deadline deadline(longest_wait_for_fragile_call);; pump(Seconds(0.002))) {
    std::optional<TargetError> refusal;
    std::erase_if(threads, [&](Tid tid) {
      const auto call = context_.target.interrupted_calls.fragile_call(tid, blocking_call_of(tid));
      if (call) refusal = fragile_call_error(tid, *call);
      return !call;
    });
    if (!refusal || deadline.passed()) return refusal;
  }
}

bool TrapProbe::gather() {
  constexpr Seconds patience{0.25};
  if (!gathered_) gathered_.emplace();
  const auto may_go_first = [pid = context_.target.process.pid()](Tid tid) {
    return !is_sent_signals(pid, tid);
  };
  return stop_tasks(patience, may_go_first) && stop_tasks(patience, any_task);
}

void TrapProbe::release_gathered() {
  auto threads = std::exchange(gathered_, {});
  if (!threads) return;
  std::ranges::stable_partition(*threads, [this](const StoppedThread& thread) {
    return is_sent_signals(context_.target.process.pid(), thread.tid());
  });
  for (StoppedThread& thread : *threads) go_on(std::move(thread));
}

void TrapProbe::handle(StoppedThread thread) {
  if (thread.kind() == StopKind::exec || (!known_.contains(thread.tid()) && !adopt(thread))) {
    known_.erase(thread.tid());
    vfork_children_.erase(thread.tid());
    calls_->on_thread_exit(thread.tid());
    let_go(context_.target.process, tasks_->give_up(std::move(thread)));
    return;
  }
  sites_->lift_unneeded(thread);
  const Address trap = thread.state().trap_address();
  if (thread.kind() != StopKind::breakpoint || !sites_->is_ours(trap)) {
    // No signal frame, and no detached thread, may point into a copy. A thread that has just run a
    // trap is not in one, wherever its pc seems to be.
    if (const auto original = sites_->original_of(thread.state().pc())) thread.set_pc(*original);
    go_on(std::move(thread));
    return;
  }
  // From here on the thread can be let go at any moment.
  thread.discard_signal();
  thread.set_pc(trap);
  fault_point_in_cleanup("trap.hit");
  if (!leaving_) calls_->on_trap(thread, trap);
  // The caller may be a child of vfork.
  if (auto call = calls_->take_exit_call();
      call && !gathered_ && !lends_memory_to_child(context_.target.process.pid())) {
    exit_call_ = call;
    gathered_.emplace();
  }
  held_.push_back({std::move(thread), trap, Deadline(Seconds(1))});
  retry_held();
}

// False for a forked child, whose traps are lifted so that it can be let go.
bool TrapProbe::adopt(const StoppedThread& thread) {
  const auto status = TaskStatus::read(thread.tid());
  const Pid group{status ? static_cast<int>(status->number("Tgid")) : 0};
  if (group != context_.target.process.pid()) ++statistics_.children;
  if (group != context_.target.process.pid() && !borrows_parents_memory(group) &&
      !sites_->shares_memory(thread)) {
    if (sites_->restore_everything(thread)) return false;
    // It keeps its traps, so it has to stay traced.
    if (find_live_thread(group)) {
      leftovers_.push_back({.kind = NoticeKind::traps_left_in_child,
                            .cause = "its code is not writable",
                            .pids = {raw(group)}});
    }
  }
  known_.insert(thread.tid());
  vfork_children_.erase(thread.tid());
  if (group != context_.target.process.pid()) vfork_children_.insert(thread.tid());
  return true;
}

void TrapProbe::retry_held() {
  for (Held& held : std::exchange(held_, {})) {
    if (held.patience.passed()) calls_->abandon_returns_to(held.trap);
    const auto way = sites_->way_past(held.thread, held.trap);
    if (!way) {
      held_.push_back(std::move(held));
      continue;
    }
    if (*way != held.trap) held.thread.set_pc(*way);
    go_on(std::move(held.thread));
  }
}

void TrapProbe::go_on(StoppedThread thread) {
  if (gathered_ && !vfork_children_.contains(thread.tid())) {
    gathered_->push_back(std::move(thread));
  } else if (!leaving_) {
    tasks_->resume(std::move(thread));
  } else if (thread.kind() != StopKind::breakpoint && thread.has_unreported_trap()) {
    std::move(thread).run_to_next_stop();
  } else {
    let_go(context_.target.process, tasks_->give_up(std::move(thread)));
  }
}

// Each is gathered or let go as it stops: a thread in vfork cannot stop until its child has gone
// on.
bool TrapProbe::stop_tasks(Seconds patience, const std::function<bool(Tid)>& is_wanted) {
  const Deadline good_moment(Seconds(0.2));
  const Pid pid = context_.target.process.pid();
  std::unordered_set<Tid> interrupted;
  for (const Deadline deadline(patience); !deadline.passed(); pump(Seconds(0.002))) {
    std::unordered_set<Tid> running = tasks_->tasks();
    // A leader that has exited alone never stops.
    if (find_live_thread(pid).value_or(leader_of(pid)) != leader_of(pid))
      running.erase(leader_of(pid));
    if (gathered_) {
      for (const StoppedThread& thread : *gathered_) running.erase(thread.tid());
    }
    std::erase_if(running, std::not_fn(is_wanted));
    if (running.empty()) return true;
    for (const Tid tid : running) {
      if (interrupted.contains(tid) ||
          (!good_moment.passed() && starts_task(blocking_call_of(tid).number))) {
        continue;
      }
      tasks_->ask_to_stop(tid);
      interrupted.insert(tid);
    }
  }
  return false;
}

// For when the threads could not all be stopped at once. Each has left the copies as it was let go.
bool TrapProbe::restore_in_pause() {
  Target& target = context_.target;
  try {
    if (target.process.is_gone()) return false;
    Pause pause(target.process, target.interrupted_calls, target.longest_pause);
    return sites_->restore_everything(pause.threads().front());
  } catch (const TargetError&) {
    return false;
  }
}

Leftovers TrapProbe::detach() {
  if (!tasks_) return leftovers_;
  const Process& process = context_.target.process;
  // Only a stopped thread can be let go, so here a call that does not end in time is cut short.
  await_fragile_calls();
  leaving_ = true;
  context_.target.modules.refresh();
  sites_->forget_unloaded_code();
  sites_->release_all();
  // Let go one by one, a thread that is still traced could have a SIGCHLD wake one that is not.
  const bool is_restored = gather() && !gathered_->empty() && !process.is_gone() &&
                           sites_->restore_everything(gathered_->front());
  fault_point_in_cleanup("trap.lifted");
  release_gathered();
  if (!stop_tasks(Seconds(5), any_task))
    leftovers_.push_back({.kind = NoticeKind::thread_still_traced});
  if (!is_restored && !restore_in_pause() && !process.is_gone()) {
    leftovers_.push_back({.kind = NoticeKind::traps_left, .pids = {raw(process.pid())}});
  }
  statistics_.dropped_events += calls_->dropped();
  tasks_.reset();
  known_.clear();
  return leftovers_;
}

void TrapProbe::step_aside(const std::function<void()>& absence) {
  detach();
  absence();
  ++statistics_.dropped_events;
  context_.events.accept(context_.clock.elapsed(), FreesMissed{});
  context_.hooks.discover();
  outwait_other_tracer([this] { attach(); });
}

std::optional<Death> TrapProbe::death() const {
  const auto signal = fatal_signal_ ? fatal_signal_ : context_.target.process.fatal_signal();
  return signal ? std::optional(Death{*signal}) : std::nullopt;
}

ProbeStatistics TrapProbe::statistics() const {
  ProbeStatistics total = statistics_;
  if (tasks_) total.dropped_events += calls_->dropped();
  return total;
}

}  // namespace heapspy
