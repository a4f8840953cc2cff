#include "attach/relatives.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "attach/procfs.h"
#include "attach/system_calls.h"

namespace heapspy {

std::vector<YoungerProcess> list_younger_processes(Pid pid, std::uint64_t start_time) {
  std::multimap<std::uint64_t, std::pair<Pid, Pid>> by_age;
  for (const Pid other : list_processes()) {
    const auto stat = TaskStat::read(leader_of(other));
    if (other == pid || raw(other) == getpid() || !stat || stat->is_kernel_thread) continue;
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

std::vector<Pid> list_live_descendants(Pid pid, std::uint64_t start_time) {
  std::vector<Pid> descendants;
  for (const auto [other, is_descendant] : list_younger_processes(pid, start_time)) {
    if (is_descendant && find_live_thread(other)) descendants.push_back(other);
  }
  return descendants;
}

std::vector<Pid> lineage_of(Pid pid) {
  constexpr std::size_t longest = 1000;
  std::vector<Pid> lineage;
  for (; pid != Pid{} && lineage.size() < longest;
       pid = TaskStat::read(leader_of(pid)).value_or(TaskStat{}).parent) {
    lineage.push_back(pid);
  }
  return lineage;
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
