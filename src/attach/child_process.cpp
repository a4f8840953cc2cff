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

ChildProcess::ChildProcess(std::span<const std::string> command) : name_(command.front()) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_ = Pid{fork()};
  if (raw(pid_) < 0) throw TargetError("heapspy cannot fork: " + errno_text(errno), "");
  if (raw(pid_) > 0) {
    keep_exit_of(pid_);
    error_.input = {};
    return;
  }
  // Under Yama, this lets heapspy's other children attach.
  prctl(PR_SET_PTRACER, getppid());
  go_.input = {};
  char byte = 0;
  if (read(go_.output.get(), &byte, 1) == 1) {
    execvp(words[0], words.data());
    error_.input.write_all(errno_text(errno));
  }
  _exit(1);
}

StoppedThread ChildProcess::seize_and_release() {
  const Tid tid = leader_of(pid_);
  if (const int error = seize(tid); error != 0) refuse_with_cause(pid_, tid, error);
  interrupt(tid);
  auto thread = await_stop(tid, Deadline(Seconds(10)));
  if (!thread) throw TargetGone();
  go_.input.write_all("x");
  return std::move(*thread);
}

void ChildProcess::check_exec() {
  if (const std::string why = error_.output.read_all().value_or(""); !why.empty())
    throw UsageError(fmt::format("cannot run '{}': {}", name_, why));
}

std::optional<int> ChildProcess::exit_status() {
  if (const auto exit = status_ ? std::nullopt : take_exit(pid_)) {
    status_ = shell_status(*exit);
    signal_ = exit->signal;
  }
  return status_;
}

int collect_child(Pid pid) {
  return shell_status(await_exit(pid).value_or(Exit{}));
}

}  // namespace heapspy
