#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "base/process_figures.h"

namespace heapspy {

// From the contents of /proc/PID/cgroup, and the folder in which the groups are mounted.
std::optional<MemoryLimit> find_memory_limit(std::string_view groups, const std::string& mount);
std::optional<MemoryLimit> read_memory_limit(Pid pid);

// How much more memory the process could have, under its limit and on the machine.
std::uint64_t memory_to_spare(Pid pid);

}  // namespace heapspy
