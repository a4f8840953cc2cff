#include "watch/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <functional>
#include <map>
#include <optional>

#include "analysis/merge.h"
#include "attach/obstacle.h"
#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/units.h"
#include "watch/signals.h"
#include "watch/watch.h"
#include "watch/watcher_process.h"

namespace heapspy {
namespace {

constexpr Seconds check_period{0.005};
constexpr std::size_t most_watchers = 256;
// A process that has just forked or called exec may not be ready for a moment.
constexpr int most_attempts = 5;

class Supervisor final : public RunningWatch {
 public:
  Supervisor(const WatchOptions& options, Console& console) : options_(options), console_(console) {
    options_.duration.reset();
    refuse_if_unfit(options.pid);
    start_time_ = TaskStat::read(leader_of(options.pid)).value_or(TaskStat{}).start_time;
    if (options.breakpoints == Breakpoints::trap) console.say(trap_warning);
    // The first process has to work; of the others, the report says what went wrong.
    WatcherProcess& first = members_[options.pid].watcher.emplace(options_);
    if (!first.await_attach()) {
      std::optional<WatcherProcess::Outcome> outcome;
      while (!(outcome = first.take_outcome())) nap(check_period);
      throw TargetError(std::get<std::string>(*outcome), "");
    }
    if (options.recording) options.recording->mark_as_used();
    if (options.follow_children) start_watchers();
    clock_ = Stopwatch();
    console.say(fmt::format("attached to process {}{}", raw(options.pid),
                            options.follow_children ? " and its descendants" : ""));
  }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  Report report_so_far(Detail /*detail*/) override {
    // Two jobs at once would take each other's answers.
    const Descriptor lock =
        Descriptor::open(fmt::format("/proc/self/fd/{}", turnstile_.get()), O_RDONLY);
    flock(lock.get(), LOCK_EX);
    for (const auto& [pid, member] : members_) {
      if (member.watcher) member.watcher->ask_for_report();
    }
    for (const auto& [pid, member] : members_) {
      auto report = member.watcher ? member.watcher->await_report() : std::nullopt;
      if (report) reports_.emplace(std::pair(pid != options_.pid, pid), std::move(*report));
    }
    return combine(clock_.elapsed());
  }

  std::string scan() override { return "several processes are scanned only at the end"; }

  Report run(std::optional<Seconds> duration, Spectators spectators,
             const std::function<bool()>& should_finish) {
    for (Spectator* const spectator : spectators) spectator->begin();
    while (collect() && !should_finish() && clock_.elapsed() < duration.value_or(Seconds::max())) {
      for (Spectator* const spectator : spectators) spectator->take_turn(*this);
      const Stopwatch looking;
      if (options_.follow_children) start_watchers();
      if (options_.follow_children && console_.wants_progress()) {
        console_.show_progress(
            fmt::format("{}: watching {} so far", format_duration(clock_.elapsed()),
                        format_count(static_cast<double>(attaches_), "program")));
      }
      nap(std::clamp(looking.elapsed() * 10, check_period, 10 * check_period));
    }
    const Seconds watched = clock_.elapsed();
    for (Spectator* const spectator : spectators) spectator->suspend();
    options_.follow_children = false;
    for (const auto& [pid, member] : members_) {
      if (member.watcher) member.watcher->ask_to_finish();
    }
    while (collect()) nap(check_period);
    for (Spectator* const spectator : spectators) spectator->end();
    console_.clear_progress();
    return combine(watched);
  }

 private:
  struct Member {
    std::optional<WatcherProcess> watcher;
    int failures = 0;
    Deadline next_attempt{Seconds::zero()};
  };

  void start_watchers() {
    for (const auto [pid, is_descendant] : list_younger_processes(options_.pid, start_time_)) {
      if (is_descendant) members_.try_emplace(pid);
    }
    auto running = std::ranges::count_if(
        members_, [](const auto& entry) { return entry.second.watcher.has_value(); });
    for (auto& [pid, member] : members_) {
      if (member.watcher || member.failures >= most_attempts || !member.next_attempt.passed() ||
          !find_live_thread(pid) || borrows_parents_memory(pid)) {
        continue;
      }
      if (std::cmp_greater_equal(running++, most_watchers)) {
        note_failure(pid, member, fmt::format("the limit is {} processes at once", most_watchers));
        continue;
      }
      WatchOptions options = options_;
      options.pid = pid;
      options.is_from_start = false;
      options.sampling.seed += ++attaches_;
      member.watcher.emplace(options).await_attach();
    }
  }

  void note_failure(Pid pid, Member& member, const std::string& why) {
    member.next_attempt = Deadline(check_period * (1U << ++member.failures));
    const bool is_final = member.failures == most_attempts || !options_.follow_children;
    if (is_final && find_live_thread(pid)) {
      failures_.push_back(
          worded({.kind = NoticeKind::process_not_watched, .cause = why, .pids = {raw(pid)}}));
    }
  }

  // False if there is nothing left to watch.
  bool collect() {
    bool busy = false;
    for (auto entry = members_.begin(); entry != members_.end();) {
      auto& [pid, member] = *entry;
      if (auto outcome = member.watcher ? member.watcher->take_outcome() : std::nullopt) {
        member.watcher.reset();
        if (Report* const report = std::get_if<Report>(&*outcome)) {
          member.failures = 0;
          if (pid == options_.pid || is_worth_mention(*report)) {
            reports_.emplace(std::pair(pid != options_.pid, pid), std::move(*report));
          }
        } else {
          note_failure(pid, member, std::get<std::string>(*outcome));
        }
      }
      const bool is_alive = member.watcher || find_live_thread(pid);
      busy |= member.watcher ||
              (is_alive && options_.follow_children && member.failures < most_attempts);
      entry = is_alive ? std::next(entry) : members_.erase(entry);
    }
    return busy;
  }

  Report combine(Seconds watched) {
    if (reports_.empty())
      throw TargetError("the watch was lost", failures_.empty() ? "" : failures_.front().message);
    Merger merger(Merger::Sites::kept_apart);
    for (auto& [order, report] : reports_) merger.add(std::move(report));
    Report whole = std::move(merger).finish();
    whole.watch.seconds = std::max(whole.watch.seconds, std::round(watched.count() * 1000) / 1000);
    std::ranges::move(failures_, std::back_inserter(whole.notices));
    if (follows_) whole.notices.push_back({NoticeKind::late_attach});
    return whole;
  }

  WatchOptions options_;
  const bool follows_ = options_.follow_children;
  Console& console_;
  std::uint64_t start_time_ = 0;
  Descriptor turnstile_{memfd_create("turnstile", MFD_CLOEXEC)};
  Stopwatch clock_;
  std::map<Pid, Member> members_;
  std::uint64_t attaches_ = 1;
  std::multimap<std::pair<bool, Pid>, Report> reports_;
  std::vector<Notice> failures_;
};

}  // namespace

Report watch_family(const WatchOptions& options, Console& console, Spectators spectators) {
  // Its watchers carry on while it is suspended.
  return Supervisor(options, console).run(options.duration, spectators, [&] {
    if (take_suspend_request()) suspend_with(spectators);
    return finish_is_requested();
  });
}

RunResult run_and_watch(std::span<const std::string> command, WatchOptions options,
                        Console& console, Spectators spectators, bool keeps_save_signal) {
  ChildProcess program = ChildProcess::launch_stopped(command);
  options.pid = program.pid();
  options.is_from_start = true;
  pass_signals_to(program.pid());
  if (keeps_save_signal) take_over_save_signal();
  std::optional<Supervisor> supervisor;
  try {
    supervisor.emplace(options, console);
  } catch (const TargetError&) {
    program.send(SIGKILL);  // It has run none of its own code.
    throw;
  }
  program.send(SIGCONT);
  Report report = supervisor->run(options.duration, spectators,
                                  [&] { return program.exit_status().has_value(); });
  while (!program.exit_status()) nap(check_period);
  pass_signals_to(Pid{});
  return {std::move(report), program.exit_status().value_or(0)};
}

}  // namespace heapspy
