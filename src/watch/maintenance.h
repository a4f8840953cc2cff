#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "symbols/debug_files.h"

namespace heapspy {

// Both return what there is to say, line by line, or throw a TargetError.

// Finds out whether attaching would work, and changes nothing.
std::vector<std::string> examine(std::optional<Pid> pid, const DebugSearch& debug_search,
                                 bool trusts_seccomp);

// Removes what a killed heapspy left in a process, and in those that inherited it.
std::vector<std::string> clean(Pid pid, bool trusts_seccomp);

}  // namespace heapspy
