#pragma once

#include <optional>
#include <string>

#include "probe/target.h"

namespace heapspy {

// Why the target's seccomp filters might not allow the system calls, if they might not.
std::optional<std::string> objection_to_installing(Target& target);
std::optional<std::string> objection_to_unmapping(Target& target);

}  // namespace heapspy
