#include "watch/watcher.h"

#include <fnmatch.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "attach/child_process.h"
#include "attach/procfs.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/text.h"
#include "control/signals.h"
#include "report/packed.h"
#include "target/hand_over.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

using Kind = Message::Kind;

std::string path_of_program(Pid pid) {
  std::error_code error;
  return std::filesystem::read_symlink(proc_path(leader_of(pid), "exe"), error);
}

bool is_wanted(const WatchOptions& options) {
  const std::string path = path_of_program(options.pid);
  const std::vector<std::string> command = read_command(options.pid);
  return options.only.empty() || std::ranges::any_of(options.only, [&](const std::string& pattern) {
           const auto fits = [&](std::string_view name) {
             return fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
           };
           return fits(path) || fits(base_name(path)) ||
                  (!command.empty() && fits(base_name(command.front())));
         });
}

// At its exit it traces its own threads, and fails if something else does.
bool has_leak_sanitizer(Pid pid, const LoadedModules& modules) {
  const std::string program = path_of_program(pid);
  bool found = false;
  for (const Module* const module : modules.loaded()) {
    if (!module->image ||
        (module->path != program && base_name(module->path).find("san") == std::string_view::npos))
      continue;
    module->image->for_each_symbol(
        [&](const Symbol& symbol) { found |= symbol.name == "__lsan_do_leak_check"; });
  }
  return found;
}

class Watcher final : public WatchObserver {
 public:
  Watcher(WatchOptions options, Pid supervisor, Channel& channel)
      : options_(std::move(options)), supervisor_(supervisor), channel_(channel) {}

  void watch_program() {
    EventLoop& loop = loop_.emplace(console_, collect_child, [](Report& /*report*/) {});
    loop.add(*this);
    if (!channel_.send(Kind::report, pack(watch(options_, loop))))
      throw TargetError("memory is too short for its report", "");
  }

  void follow(const ProcessSource& source) {
    Follower::HandOver hand_over;
    if (options_.follow_children) hand_over = std::bind_front(&Watcher::hand_over, this);
    Follower follower(source.seize(), source.origin, hand_over,
                      [pid = options_.pid] { return look_up_finisher_places(pid); });
    options_.follower = &follower;
    options_.sampling.is_patient = true;
    options_.is_forked = source.origin == Origin::fork;
    // heapspy is of no use if the one program that it was to watch is refused.
    bool has_to_work = !source.origin && !options_.follow_children && options_.only.empty();
    while (!follower.has_ended() && !is_over()) {
      if (follower.is_at_exec()) {
        options_.is_forked = false;
        follower.load();
      } else if (follower.is_held()) {
        take_program(follower, std::exchange(has_to_work, false));
      } else {
        follower.serve(Seconds(0.01));
        if (follower.is_dying()) follower.let_die();
        while (const auto message = channel_.receive()) obey(*message);
        if (std::exchange(owes_answer_, false)) channel_.send(Kind::answer);
      }
    }
    // It has come to a new program, of which no report would otherwise speak.
    const bool is_between_programs =
        follower.is_at_exec() || follower.is_loading() || follower.is_held();
    if (is_between_programs && options_.has_outlived_program() && is_wanted(options_)) {
      refuse(options_.pid, std::string(base_name(path_of_program(options_.pid))),
             TargetError("it was only starting when the run ended", ""));
    }
  }

  void begin() override {
    if (!std::exchange(is_ready_, true)) channel_.send(Kind::ready);
    if (lets_go_ && options_.breakpoints == Breakpoints::jump) options_.follower->stop();
  }

  void take_turn(WatchSource& /*source*/) override {
    while (const auto message = channel_.receive()) obey(*message);
    if (is_over()) request_finish();
    if (!std::exchange(owes_answer_, false)) return;
    loop_->schedule({.use = [](Report& report) { return pack(report); },
                     .done =
                         [this](const Message& end) {
                           if (end.kind == Kind::failure || !channel_.send(Kind::answer, end.text))
                             channel_.send(Kind::no_answer, end.kind == Kind::failure
                                                                ? end.text
                                                                : "memory is short");
                         }});
  }

 private:
  bool is_orphan() const { return getppid() != raw(supervisor_); }
  bool is_over() const { return is_finished_ || finish_is_requested() || is_orphan(); }

  void obey(const Message& message) {
    owes_answer_ |= message.kind == Kind::request;
    is_finished_ |= message.kind == Kind::finish;
  }

  void tell(const Notice& notice) const {
    channel_.send(Kind::report, pack({.notices = {notice}}));
  }

  void refuse(Pid pid, const std::string& program, const TargetError& why) const {
    tell({.kind = NoticeKind::process_not_watched,
          .subject = program,
          .cause = why.what(),
          .pids = {raw(pid)}});
  }

  void look_at_modules() {
    const Process process(options_.pid);
    const LoadedModules modules(process);
    lets_go_ = has_leak_sanitizer(options_.pid, modules);
    if (!options_.follow_children || !is_wanted(options_)) return;
    std::string paths;
    for (const Module* const module : modules.loaded()) {
      if (module->image && !module->image->has_cached_symbols() && module->path.starts_with('/'))
        paths.append(module->path).push_back(0);
    }
    if (!paths.empty()) channel_.send(Kind::files, paths);
  }

  void take_program(Follower& follower, bool has_to_work) {
    const std::string name(base_name(path_of_program(options_.pid)));
    lets_go_ = false;
    try {
      look_at_modules();
      if (lets_go_) tell({NoticeKind::not_followed, name});
      if (is_wanted(options_)) {
        watch_program();
        return;
      }
      if (!options_.is_forked) channel_.send(Kind::skipped, name);
    } catch (const TargetError& error) {
      if (has_to_work && follower.is_held()) {
        kill(raw(options_.pid), SIGKILL);  // It has run none of its own code.
        throw;
      }
      if (is_wanted(options_)) refuse(options_.pid, name, error);
    }
    if (options_.recording) options_.recording->use();  // So that no later watcher empties it.
    follower.start();
    begin();
  }

  bool hand_over(StoppedThread child, Origin origin) {
    const Pid pid{raw(child.tid())};
    const std::string name(base_name(path_of_program(pid)));
    try {
      const HandOver plan = prepare_hand_over(child, origin, supervisor_);
      const ByteView bytes = bytes_of(plan);
      bool is_asked = channel_.send(Kind::child, std::string(bytes.begin(), bytes.end()));
      while (is_asked && !is_orphan()) {
        const auto reply = channel_.receive(Seconds(0.01));
        if (!reply) continue;
        if (reply->kind == Kind::accepted) return true;
        obey(*reply);
        is_asked = reply->kind != Kind::refusal;
      }
      undo_hand_over(child, plan);
    } catch (const TargetError& error) {
      refuse(pid, name, error);
    }
    return false;
  }

  WatchOptions options_;
  Pid supervisor_;
  Channel& channel_;
  Console console_{Console::Voice::silent};
  std::optional<EventLoop> loop_;
  bool is_ready_ = false;
  bool owes_answer_ = false;
  bool is_finished_ = false;
  bool lets_go_ = false;  // The program is not traced after the attach.
};

}  // namespace

void watch_for_supervisor(const WatchOptions& options, const std::optional<ProcessSource>& source,
                          Pid supervisor, Channel& channel) {
  // Out of the terminal's process group, it hears of Ctrl-C only from its parent.
  setpgid(0, 0);
  take_over_signals();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != raw(supervisor)) throw TargetError("heapspy has ended", "");
  fault_point("watcher.started");
  Watcher watcher(options, supervisor, channel);
  if (source) {
    watcher.follow(*source);
  } else {
    watcher.watch_program();
  }
}

}  // namespace heapspy
