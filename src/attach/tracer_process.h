#pragma once

// A stop can leave a thread's system call in a state that the tracer has to put right: a write that
// is half done, or a sleep that the kernel would resume with a forbidden call. If the tracer is
// killed first, the kernel resumes the thread as it is. So the tracer of a pause is a child that
// shares heapspy's memory and descriptors. It dies when heapspy does, but not in the midst of that.

#include <functional>

#include "base/ids.h"

namespace heapspy {

// Has a new tracer process do the work while heapspy waits, and passes on what that throws. All
// that the work traces is let go when it ends.
void run_in_tracer_process(const std::function<void()>& work);

// While this lives, the tracer process outlives heapspy.
class DeferDeath {
 public:
  DeferDeath();
  DeferDeath(const DeferDeath&) = delete;
  DeferDeath& operator=(const DeferDeath&) = delete;
  ~DeferDeath();

  // True once heapspy has died, so that only what cannot be left undone should be done.
  static bool is_due();

 private:
  bool is_outermost_;
};

// heapspy's own pid, also in its tracer process.
Pid heapspy_pid();

}  // namespace heapspy
