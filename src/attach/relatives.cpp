#include "attach/relatives.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "attach/procfs.h"
#include "attach/system_calls.h"
#include "base/clock.h"

namespace heapspy {

namespace {

constexpr std::uint64_t all_blockable_signals = ~(1ULL << (SIGKILL - 1) | 1ULL << (SIGSTOP - 1));

// For a process that exits silently. A new clone has yet to take its name.
bool is_memory_clone(Pid pid) {
  const auto status = TaskStatus::read(leader_of(pid));
  return status && (status->field("Name") == "heapspy" || status->number("TracerPid") != 0);
}

}  // namespace

std::vector<YoungerProcess> list_younger_processes(Pid pid, std::uint64_t start_time) {
  std::multimap<std::uint64_t, std::pair<Pid, Pid>> by_age;
  for (const Pid other : list_processes()) {
    const auto stat = TaskStat::read(leader_of(other));
    if (other == pid || raw(other) == getpid() || !stat || stat->is_kernel_thread) continue;
    if (stat->exits_silently && is_memory_clone(other)) continue;
    if (stat->start_time >= start_time) by_age.insert({stat->start_time, {other, stat->parent}});
  }
  std::set<Pid> family = {pid};
  std::vector<YoungerProcess> younger;
  for (const auto& [age, pids] : by_age) {
    const auto [other, parent] = pids;
    if (family.contains(parent)) family.insert(other);
    younger.push_back({other, family.contains(other)});
  }
  return younger;
}

std::vector<std::uint32_t> list_finished_clones(Pid pid) {
  std::vector<std::uint32_t> clones;
  for (const Pid other : list_processes()) {
    const auto stat = TaskStat::read(leader_of(other));
    if (!stat || stat->parent != pid || !stat->exits_silently) continue;
    // Without its tracer, a clone takes its name and exits at once.
    for (const Deadline deadline(Seconds(1)); !deadline.passed(); nap(Seconds(0.001))) {
      const auto status = TaskStatus::read(leader_of(other));
      if (!status || status->number("TracerPid") != 0) break;
      const bool has_name = status->field("Name") == "heapspy";
      if (has_name && status->has_exited()) clones.push_back(status->inner_id().value_or(0));
      if (status->has_exited() ||
          (!has_name && status->number("SigBlk", 16) != all_blockable_signals))
        break;
    }
  }
  return clones;
}

bool borrows_parents_memory(Pid pid) {
  const auto stat = TaskStat::read(leader_of(pid));
  const auto parent = stat ? find_live_thread(stat->parent) : std::nullopt;
  return parent && syscall(SYS_kcmp, raw(pid), raw(*parent), KCMP_VM, 0, 0) == 0;
}

bool lends_memory_to_child(Pid pid) {
  return std::ranges::any_of(list_threads(pid),
                             [](Tid tid) { return starts_task(blocking_call_of(tid).number); });
}

}  // namespace heapspy
