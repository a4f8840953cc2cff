#include "attach/stopped_thread.h"

namespace heapspy {

// This kernel settles how to restart a call only after the stop, by the call's result.
void StoppedThread::start_call_over() {
  state_.end_call(-erestartnohand);
  call_starts_over_ = store_state();
}

}  // namespace heapspy
