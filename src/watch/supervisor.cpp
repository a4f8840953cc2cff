#include "watch/supervisor.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "attach/child_process.h"
#include "attach/procfs.h"
#include "attach/refusal.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/units.h"
#include "control/signals.h"
#include "watch/watch.h"
#include "watch/watchers.h"

namespace heapspy {
namespace {

constexpr Seconds check_period{0.005};

// What the two ways of finding processes share.
class Supervisor : public WatchSource {
 public:
  Supervisor(const WatchOptions& options, EventLoop& loop) : options_(options), loop_(loop) {
    if (options.breakpoints == Breakpoints::trap) console_.say(trap_warning);
  }

  bool gather_for_report() final { return watchers_.gather_for_report(); }
  Report report_so_far(Detail /*detail*/) final { return watchers_.combine(clock_.elapsed()); }
  void scan() final {
    console_.say("several processes are scanned only at the end, or by --scan-every");
  }

 protected:
  // Returns for how long.
  Seconds supervise() {
    clock_ = Stopwatch();
    console_.say(fmt::format("attached to process {}{}", raw(options_.pid),
                             options_.follow_children ? " and its descendants" : ""));
    loop_.run(*this);
    const Seconds watched = clock_.elapsed();
    watchers_.finish();
    while (!watchers_.empty()) {
      for (const Watchers::Ended& ended : watchers_.collect(check_period)) note_failure(ended);
    }
    loop_.end();
    console_.clear_progress();
    return watched;
  }

  // Also shows the progress.
  bool has_time_left() {
    if (options_.follow_children && console_.wants_progress()) {
      console_.show_progress(fmt::format("{}: watching {} so far",
                                         format_duration(clock_.elapsed()),
                                         format_count(watchers_.started(), "program")));
    }
    return clock_.elapsed() < options_.duration.value_or(Seconds::max());
  }

  void note_failure(const Watchers::Ended& ended) {
    if (!ended.failure) return;
    watchers_.note({.kind = NoticeKind::process_not_watched,
                    .cause = *ended.failure,
                    .pids = {raw(ended.pid)}});
  }

  const WatchOptions& options() const { return options_; }
  Watchers& watchers() { return watchers_; }

 private:
  const WatchOptions& options_;
  EventLoop& loop_;
  Console& console_ = loop_.console();
  Watchers watchers_{options_, loop_};
  Stopwatch clock_;
};

// A running service is not kept traced, so its descendants are looked for in /proc.
class FamilyWatch final : public Supervisor {
 public:
  using Supervisor::Supervisor;

  Report run() {
    const Pid first = options().pid;
    refuse_if_unfit(first);
    start_time_ = TaskStat::read(leader_of(first)).value_or(TaskStat{}).start_time;
    std::set<Pid> older = {first};
    for (const Pid pid : list_live_descendants(first, start_time_)) older.insert(pid);
    // The first process has to work; of the others, the report says what went wrong.
    if (const auto failure = attach(first)) throw TargetError(*failure, "");
    attach_to_others();
    const Seconds watched = supervise();

    std::erase_if(seen_, [&](Pid pid) { return older.contains(pid); });
    const auto born = std::max<std::uint64_t>(seen_.size(), watchers().children_started());
    const std::uint64_t known = std::ranges::count_if(
        seen_, [&](Pid pid) { return watchers().has_report_on(pid) || refused_.contains(pid); });
    if (born > known) watchers().note({.kind = NoticeKind::children_missed, .count = born - known});
    watchers().note({NoticeKind::late_attach});
    return watchers().combine(watched);
  }

  bool step() override {
    for (const Watchers::Ended& ended : watchers().collect(rest_)) {
      members_[ended.pid].is_watched = false;
      members_[ended.pid].failures *= ended.failure ? 1 : 0;
      if (ended.failure)
        put_off(ended.pid, *ended.failure + "; `heapspy clean` removes whatever that has left");
    }
    std::erase_if(members_, [](const auto& entry) {
      return !entry.second.is_watched && !find_live_thread(entry.first);
    });
    const auto is_given_up = [](const auto& entry) { return entry.second.is_given_up(); };
    if (std::ranges::all_of(members_, is_given_up) || !has_time_left()) return false;
    const Stopwatch looking;
    attach_to_others();
    rest_ = std::clamp(looking.elapsed() * 10, check_period, 10 * check_period);
    return true;
  }

 private:
  struct Member {
    bool is_watched = false;
    int failures = 0;
    Deadline next_attempt{Seconds::zero()};

    // A process that has just forked or called exec may not be ready for a moment.
    bool is_given_up() const { return failures >= 5; }
  };

  // Returns when it has, or with the reason why it has not.
  std::optional<std::string> attach(Pid pid) {
    try {
      watchers().start(pid);
    } catch (const TargetError& error) {
      return error.what();
    }
    auto failure = watchers().await_attach();
    members_[pid].is_watched = !failure;
    return failure;
  }

  void attach_to_others() {
    for (const auto [pid, is_descendant] : list_younger_processes(options().pid, start_time_)) {
      if (is_descendant && members_.try_emplace(pid).second) seen_.insert(pid);
    }
    for (const auto& [pid, member] : members_) {
      if (member.is_watched || member.is_given_up() || !member.next_attempt.passed() ||
          !find_live_thread(pid) || borrows_parents_memory(pid)) {
        continue;
      }
      if (const auto failure = attach(pid)) put_off(pid, *failure);
    }
  }

  void put_off(Pid pid, const std::string& why) {
    Member& member = members_[pid];
    member.next_attempt = Deadline(check_period * (1U << ++member.failures));
    if (!member.is_given_up() || !find_live_thread(pid)) return;
    refused_.insert(pid);
    note_failure({pid, why});
  }

  std::uint64_t start_time_ = 0;
  std::map<Pid, Member> members_;
  std::set<Pid> seen_;
  std::set<Pid> refused_;
  Seconds rest_ = check_period;
};

// Each watcher traces its process, and hands its children over.
class Run final : public Supervisor {
 public:
  Run(const WatchOptions& options, EventLoop& loop, ChildProcess& program)
      : Supervisor(options, loop), program_(program) {}

  RunResult run(const std::string& name) {
    watchers().start(program_.pid(),
                     ProcessSource{[this] { return program_.seize_and_release(); }});
    program_.leave_to_fork();
    if (const auto failure = watchers().await_attach()) {
      const int status = await_exit();
      program_.check_exec();
      throw TargetError(
          !failure->empty()
              ? *failure
              : fmt::format("{} ended with status {} before its C library was ready", name, status),
          "");
    }
    const Seconds watched = supervise();
    RunResult result{.exit_status = await_exit(), .fatal_signal = program_.fatal_signal()};
    try {
      result.report = watchers().combine(watched);
    } catch (const TargetError&) {
      result.failure = std::current_exception();
    }
    return result;
  }

  bool step() override {
    // What it has started in the background may be about to end too.
    constexpr Seconds wait_for_stragglers{1};
    for (const Watchers::Ended& ended : watchers().collect(check_period)) note_failure(ended);
    if (!end_ && program_.exit_status()) end_.emplace(wait_for_stragglers);
    return !watchers().empty() && !(end_ && end_->passed()) && has_time_left();
  }

 private:
  int await_exit() {
    while (!program_.exit_status()) nap(check_period);
    stop_passing_signals();
    return program_.exit_status().value_or(0);
  }

  ChildProcess& program_;
  std::optional<Deadline> end_;
};

}  // namespace

Report watch_family(const WatchOptions& options, EventLoop& loop) {
  return FamilyWatch(options, loop).run();
}

RunResult run_and_watch(std::span<const std::string> command, WatchOptions options, EventLoop& loop,
                        bool keeps_save_signal) {
  const GroupWitness witness(collect_child);
  ChildProcess program(command);
  options.pid = options.program = program.pid();
  pass_signals_to(program.pid(), witness);
  const absl::Cleanup stop_passing = stop_passing_signals;
  if (keeps_save_signal) take_over_save_signal();
  return Run(options, loop, program).run(command.front());
}

}  // namespace heapspy
