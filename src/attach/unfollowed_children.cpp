#include "attach/unfollowed_children.h"

#include "attach/procfs.h"
#include "base/secrets.h"
#include "base/text.h"

namespace heapspy {
namespace {

// Empty in the midst of an exec, and after the exit.
std::string program_of(Pid pid) {
  const std::vector<std::string> command = mask_command(read_command(pid));
  return command.empty() ? "" : std::string(base_name(command.front()));
}

// Looks on for a moment, to see whether the child runs a program of its own.
std::string await_program(Pid pid, const std::string& first_program) {
  const Tid tid = leader_of(pid);
  for (const Deadline deadline(Seconds(0.02)); !deadline.passed(); nap(Seconds(100e-6))) {
    const auto status = TaskStatus::read(tid);
    const auto stat = TaskStat::read(tid);
    if (!status || !stat) break;
    if (stat->has_called_exec && status->has_exited()) return std::string(status->field("Name"));
    if (std::string program = stat->has_called_exec ? program_of(pid) : ""; !program.empty())
      return program;
    if (!stat->has_called_exec && (status->is_asleep() || status->has_exited())) break;
  }
  return "a fork of " + first_program;
}

}  // namespace

void UnfollowedChildren::let_go(StoppedThread child) {
  constexpr std::size_t most_named = 8;
  const Pid pid{raw(child.tid())};
  if (++summary_.count > most_named) return;
  const bool has_own_program = child.kind() == StopKind::exec;
  const std::string program = program_of(pid);
  std::move(child).detach();
  summary_.pids.push_back(pid);
  summary_.programs.push_back(has_own_program ? program : await_program(pid, program));
}

}  // namespace heapspy
