#pragma once

#include <ctime>

namespace heapspy {

// While this lives, a timer sends heapspy SIGCONT. SIGSTOP cannot be caught, and a tracer that is
// stopped while it holds threads would hang the target.
class StayAwake {
 public:
  StayAwake();
  StayAwake(const StayAwake&) = delete;
  StayAwake& operator=(const StayAwake&) = delete;
  ~StayAwake() { timer_delete(timer_); }

 private:
  timer_t timer_{};
};

}  // namespace heapspy
