#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace heapspy {

struct ControlGroup {
  std::string folder;
  bool is_version_1 = false;
};

// The groups that may have this controller: the process's own and then those above it, as far as
// heapspy's mount shows them.
std::vector<ControlGroup> list_control_groups(Pid pid, std::string_view controller);
// The same from the contents of /proc/PID/cgroup, and the folder in which the groups are mounted.
std::vector<ControlGroup> parse_control_groups(std::string_view lines, const std::string& mount,
                                               std::string_view controller);

}  // namespace heapspy
