#pragma once

#include <cstdint>

namespace heapspy {

// How far a program has come on its way out.
enum class ExitStage : std::uint8_t {
  // C code has asked Python to collect garbage. The interpreter does so itself when it shuts down:
  // after its threads and its atexit functions, and before it takes its modules apart.
  python_collects,
  // Python ends a daemon thread that wakes during the shutdown, in the middle of its work.
  python_kills_thread,
  before_handlers,
  last,
};

}  // namespace heapspy
