#pragma once

#include <optional>
#include <string>

#include "target/target.h"

namespace heapspy {

std::optional<std::string> objection_to_cloning(Target& target);

}  // namespace heapspy
