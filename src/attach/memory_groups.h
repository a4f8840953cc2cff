#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace heapspy {

// A control group that may account for memory.
struct MemoryGroup {
  std::string folder;
  bool is_version_1 = false;
};

// The process's own group and then those above it, as far as heapspy's mount shows them.
std::vector<MemoryGroup> list_memory_groups(Pid pid);
// The same from the contents of /proc/PID/cgroup, and the folder in which the groups are mounted.
std::vector<MemoryGroup> parse_memory_groups(std::string_view lines, const std::string& mount);

}  // namespace heapspy
