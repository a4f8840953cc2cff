#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace heapspy {

struct ControlGroup {
  std::string folder;
  bool is_version_1 = false;
};

struct MountTable {
  std::string lines;  // Of /proc/PID/mountinfo.
  std::string root;   // The folder from which heapspy reaches its paths.
};

// The groups that may have this controller: the process's own and then those above it, as far as a
// mount shows them. A container's shows only its own, so from a sidecar they come from the
// process's.
std::vector<ControlGroup> list_control_groups(Pid pid, std::string_view controller);
// The same from the contents of /proc/PID/cgroup.
std::vector<ControlGroup> parse_control_groups(std::string_view lines, std::string_view controller,
                                               std::span<const MountTable> tables);

enum class Freezer : std::uint8_t {
  thawed,
  frozen_v1,  // Its threads cannot even be stopped.
  frozen_v2,
};
Freezer read_freezer(Pid pid);

}  // namespace heapspy
