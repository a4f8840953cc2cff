#pragma once

#include <string>

#include "base/ids.h"

namespace heapspy {

// The one process whose command name, or the base name of whose first argument, is `name`. With
// `family_counts_as_one`, a process stands for its descendants of that name too. Throws a
// UsageError that lists the candidates if there are several, and a TargetError if there is none.
Pid find_process_by_name(const std::string& name, bool family_counts_as_one);

}  // namespace heapspy
