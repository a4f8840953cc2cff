#include "attach/process_search.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <map>

#include "attach/procfs.h"
#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"

namespace heapspy {

Pid find_process_by_name(const std::string& name, bool family_counts_as_one) {
  std::map<Pid, std::string> matches;
  for (const Pid pid : list_processes()) {
    const std::vector<std::string> command = read_command(pid);
    const auto status = TaskStatus::read(leader_of(pid));
    if (raw(pid) == getpid() || command.empty() || !status) continue;
    if (status->field("Name") == name || base_name(command.front()) == name ||
        command.front() == name) {
      constexpr std::size_t longest = 60;
      matches[pid] = fmt::to_string(fmt::join(mask_command(command), " ")).substr(0, longest);
    }
  }
  std::vector<std::string> candidates;
  Pid found{};
  for (const auto& [pid, command] : matches) {
    if (family_counts_as_one &&
        matches.contains(TaskStat::read(leader_of(pid)).value_or(TaskStat{}).parent))
      continue;
    candidates.push_back(fmt::format("{} ({})", raw(pid), command));
    found = pid;
  }
  if (candidates.size() == 1) return found;
  if (candidates.empty())
    throw TargetError(fmt::format("there is no process named '{}'", name),
                      "check the name with ps");
  throw UsageError(fmt::format("{} processes are named '{}'; choose one with --pid: {}",
                               candidates.size(), name, fmt::join(candidates, ", ")));
}

}  // namespace heapspy
