#pragma once

#include <optional>
#include <string>

#include "target/target.h"

namespace heapspy {

// Why the target's seccomp filters might not allow the system calls, if they might not.
std::optional<std::string> objection_to_installing(Target& target);
std::optional<std::string> objection_to_reading_itself(Target& target);
std::optional<std::string> objection_to_cloning(Target& target);
std::optional<std::string> objection_to_removing(Target& target, bool has_clones);

}  // namespace heapspy
