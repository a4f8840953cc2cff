#pragma once

#include <optional>

#include "base/memory_reader.h"

namespace heapspy {

// Code in which a task that has just returned from fork or exec counts down for about a second, and
// then goes on at `pc`. It makes no system call, and uses no register that the task relies on.
// Empty if it could not get there from `place`.
std::optional<Bytes> make_waiting_loop(Address place, Address pc);

}  // namespace heapspy
