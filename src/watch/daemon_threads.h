#pragma once

#include "base/ids.h"

namespace heapspy {

// A daemon thread that waits for Python's lock wakes every 5 ms, and ends once it sees that the
// shutdown has begun. In CPython 3.10 it then uses the interpreter's state, and crashes if that has
// been freed. Mostly the process has exited first, but not when a scan holds up its exit. So this
// gives such threads time to end, while the main thread is held at the start of the shutdown.
void let_daemon_threads_end(Pid pid);

}  // namespace heapspy
