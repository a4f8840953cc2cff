#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "control/console.h"
#include "symbols/debug_files.h"
#include "target/target.h"

namespace heapspy {

// For a command that has paused the process, and has no breakpoints in it. Returns what its pauses
// have left, and any call that they have cut short.
std::vector<Notice> tidy_up_after_pauses(Target& target);
// The same where there will be no report, so it says those on the console.
void tidy_up_after_refusal(Target& target, Console& console);

// These two return what there is to say, line by line, or throw a TargetError.

// Finds out whether attaching would work, and changes nothing.
std::vector<std::string> examine(std::optional<Pid> pid, const DebugSearch& debug_search,
                                 bool trusts_seccomp);

// Removes what a killed heapspy left in a process, and in those that inherited it.
std::vector<std::string> clean(Pid pid, bool trusts_seccomp);

}  // namespace heapspy
