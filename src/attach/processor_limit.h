#pragma once

#include <optional>
#include <span>

#include "attach/control_groups.h"

namespace heapspy {

// The tightest quota of these groups, in processors.
std::optional<double> find_processor_quota(std::span<const ControlGroup> groups);

// How many processors heapspy can keep busy, by its affinity and its control groups.
double usable_processors();

}  // namespace heapspy
