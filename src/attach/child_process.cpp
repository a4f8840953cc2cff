#include "attach/child_process.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "attach/refusal.h"
#include "attach/stopped_thread.h"
#include "attach/wait.h"
#include "base/descriptor.h"
#include "base/error.h"

namespace heapspy {
namespace {

int shell_status(Exit exit) {
  constexpr int signalled = 128;
  return exit.signal != 0 ? signalled + exit.signal : exit.status;
}

}  // namespace

ChildProcess::ChildProcess(const std::function<int()>& body) : pid_(Pid{fork()}) {
  if (raw(pid_) < 0) throw TargetError("heapspy cannot fork: " + errno_text(errno), "");
  if (raw(pid_) == 0) _exit(body());
  keep_exit_of(pid_);
}

void ChildProcess::send(int signal) const {
  if (!status_) kill(raw(pid_), signal);
}

std::optional<int> ChildProcess::exit_status() {
  if (const auto exit = status_ ? std::nullopt : take_exit(pid_)) status_ = shell_status(*exit);
  return status_;
}

int collect_child(Pid pid) {
  return shell_status(await_exit(pid).value_or(Exit{}));
}

ChildProcess ChildProcess::launch_stopped(std::span<const std::string> command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  Pipe go = Pipe::create();
  ChildProcess child([&] {
    // Under Yama, this lets heapspy's other children attach.
    prctl(PR_SET_PTRACER, getppid());
    go.input = {};
    char byte = 0;
    if (read(go.output.get(), &byte, 1) == 1) execvp(words[0], words.data());
    return errno;
  });

  const Tid tid = leader_of(child.pid());
  if (const int error = seize(tid); error != 0) refuse_with_cause(child.pid(), tid, error);
  interrupt(tid);
  go.input.write_all("x");
  child.stop_at_thread_pointer(command.front());
  return child;
}

void ChildProcess::stop_at_thread_pointer(const std::string& name) {
  // A program that gets this far without one will never have one.
  constexpr int most_stops = 100'000;
  bool has_started = false;
  for (int stops = 0; !exit_status();) {
    auto thread = StoppedThread::find(leader_of(pid_));
    if (!thread) {
      await_thread_change(Seconds(0.01));
      continue;
    }
    has_started |= thread->kind() == StopKind::exec;
    if (thread->kind() == StopKind::interrupt) thread->report_exec();
    if (has_started && (thread->state().thread_pointer() || ++stops == most_stops)) {
      send(SIGSTOP);
      return;
    }
    std::move(*thread).run_to_system_call();
  }
  if (has_started) {
    throw TargetError(fmt::format("{} ended with status {} before its C library was ready", name,
                                  status_.value_or(0)),
                      "");
  }
  throw UsageError(fmt::format("cannot run '{}': {}", name, errno_text(status_.value_or(0))));
}

}  // namespace heapspy
