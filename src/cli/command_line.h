#pragma once

#include "commands.h"

namespace heapspy {

// Throws a UsageError.
Command parse_command_line(int argc, const char* const* argv);

}  // namespace heapspy
