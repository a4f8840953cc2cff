#include "watch/supervisor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <sstream>

#include "analysis/merge.h"
#include "attach/child_process.h"
#include "attach/procfs.h"
#include "attach/refusal.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/units.h"
#include "control/signals.h"
#include "report/json_reader.h"
#include "watch/watch.h"
#include "watch/watcher.h"

namespace heapspy {
namespace {

constexpr Seconds check_period{0.005};
constexpr std::size_t most_watchers = 256;
// A process that has just forked or called exec may not be ready for a moment.
constexpr int most_attempts = 5;

Report parse_report(const std::string& json) {
  std::istringstream stream(json);
  return read_json(stream, "a watcher's report");
}

class Supervisor final : public WatchSource {
 public:
  // The watch also ends when `is_over` says so.
  Supervisor(const WatchOptions& options, EventLoop& loop, std::function<bool()> is_over)
      : options_(options), loop_(loop), is_over_(std::move(is_over)) {
    refuse_if_unfit(options.pid);
    start_time_ = TaskStat::read(leader_of(options.pid)).value_or(TaskStat{}).start_time;
    if (options.breakpoints == Breakpoints::trap) console_.say(trap_warning);
    // The first process has to work; of the others, the report says what went wrong.
    if (const auto failure = start_watcher(members_[options.pid], options_))
      throw TargetError(*failure, "");
    if (options.recording) options.recording->mark_as_used();
    if (options.follow_children) start_watchers();
    clock_ = Stopwatch();
    console_.say(fmt::format("attached to process {}{}", raw(options.pid),
                             options.follow_children ? " and its descendants" : ""));
  }

  Report run() {
    loop_.run(*this);
    const Seconds watched = clock_.elapsed();
    options_.follow_children = false;
    for (const auto& [pid, member] : members_) {
      if (member.watcher) member.watcher->send_signal(SIGTERM);
    }
    while (collect()) nap(check_period);
    loop_.end();
    console_.clear_progress();
    return combine(watched);
  }

  bool step() override {
    if (!collect() || is_over_() || clock_.elapsed() >= options_.duration.value_or(Seconds::max()))
      return false;
    const Stopwatch looking;
    if (options_.follow_children) start_watchers();
    if (options_.follow_children && console_.wants_progress()) {
      console_.show_progress(fmt::format("{}: watching {} so far",
                                         format_duration(clock_.elapsed()),
                                         format_count(attaches_, "program")));
    }
    nap(std::clamp(looking.elapsed() * 10, check_period, 10 * check_period));
    return true;
  }

  bool gather_for_report() override {
    for (auto& [pid, member] : members_) {
      if (!is_gathering_)
        member.owes_answer =
            member.watcher && member.watcher->channel().send(Message::Kind::request);
    }
    is_gathering_ =
        std::ranges::any_of(members_, [](const auto& entry) { return entry.second.owes_answer; });
    return !is_gathering_;
  }

  Report report_so_far(Detail /*detail*/) override {
    for (const auto& [pid, member] : members_) {
      if (member.watcher && !member.answer.empty()) keep(pid, parse_report(member.answer));
    }
    return combine(clock_.elapsed());
  }

  void scan() override { console_.say("several processes are scanned only at the end"); }

 private:
  struct Member {
    std::optional<Worker> watcher;
    bool owes_answer = false;
    std::string answer;  // Its latest report so far.
    int failures = 0;
    Deadline next_attempt{Seconds::zero()};
  };

  // Returns when it has attached, or with the reason why it has not.
  std::optional<std::string> start_watcher(Member& member, WatchOptions options) const {
    options.duration.reset();
    Worker& watcher =
        member.watcher.emplace(loop_.collect(), [&, supervisor = Pid{getpid()}](Channel& channel) {
          return watch_for_supervisor(options, supervisor, channel);
        });
    std::optional<Message> first;
    while (!first) first = watcher.poll(Seconds(1));
    if (first->kind == Message::Kind::ready) return std::nullopt;
    member.watcher.reset();
    return first->text;
  }

  void keep(Pid pid, Report report) {
    reports_.emplace(std::pair(pid != options_.pid, pid), std::move(report));
  }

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
      if (const auto failure = start_watcher(member, options)) note_failure(pid, member, *failure);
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

  void receive(Pid pid, Member& member, Message message) {
    member.owes_answer = false;
    member.answer.clear();
    if (message.is_last()) member.watcher.reset();
    if (message.kind == Message::Kind::answer) {
      member.answer = std::move(message.text);
    } else if (message.kind == Message::Kind::no_answer) {
      console_.say(fmt::format("no report so far on process {}: {}", raw(pid), message.text));
    } else if (message.kind == Message::Kind::failure) {
      note_failure(pid, member, message.text + "; `heapspy clean` removes whatever that has left");
    } else if (message.kind == Message::Kind::result) {
      member.failures = 0;
      Report report = parse_report(message.text);
      if (pid == options_.pid || is_worth_mention(report)) keep(pid, std::move(report));
    }
  }

  // False if there is nothing left to watch.
  bool collect() {
    bool busy = false;
    for (auto entry = members_.begin(); entry != members_.end();) {
      auto& [pid, member] = *entry;
      if (auto message = member.watcher ? member.watcher->poll() : std::nullopt)
        receive(pid, member, std::move(*message));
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
  EventLoop& loop_;
  Console& console_ = loop_.console();
  std::function<bool()> is_over_;
  std::uint64_t start_time_ = 0;
  bool is_gathering_ = false;
  Stopwatch clock_;
  std::map<Pid, Member> members_;
  std::uint64_t attaches_ = 1;
  std::multimap<std::pair<bool, Pid>, Report> reports_;
  std::vector<Notice> failures_;
};

}  // namespace

Report watch_family(const WatchOptions& options, EventLoop& loop) {
  return Supervisor(options, loop, [] { return false; }).run();
}

RunResult run_and_watch(std::span<const std::string> command, WatchOptions options, EventLoop& loop,
                        bool keeps_save_signal) {
  ChildProcess program = ChildProcess::launch_stopped(command);
  options.pid = program.pid();
  options.is_from_start = true;
  pass_signals_to(program.pid());
  if (keeps_save_signal) take_over_save_signal();
  std::optional<Supervisor> supervisor;
  try {
    supervisor.emplace(options, loop, [&] { return program.exit_status().has_value(); });
  } catch (const TargetError&) {
    program.send(SIGKILL);  // It has run none of its own code.
    throw;
  }
  program.send(SIGCONT);
  Report report = supervisor->run();
  while (!program.exit_status()) nap(check_period);
  pass_signals_to(Pid{});
  return {std::move(report), program.exit_status().value_or(0)};
}

}  // namespace heapspy
