#pragma once

#include <functional>
#include <future>
#include <mutex>

#include "base/clock.h"

namespace heapspy {

// Long work beside the main thread, which has events to drain and alone may use ptrace.
class SideThread {
 public:
  SideThread() = default;
  SideThread(const SideThread&) = delete;
  SideThread& operator=(const SideThread&) = delete;
  // Waits, so the work has to have been told to end.
  ~SideThread();

  void start(std::function<void()> work);
  // For the work: has the main thread do something, and passes on what that throws.
  void run_on_main(const std::function<void()>& errand);
  // For the main thread: runs any errand. True once, when the work has ended; or throws as it did.
  bool has_ended(Seconds patience);

 private:
  std::mutex mutex_;
  std::packaged_task<void()> errand_;
  std::future<void> result_;
};

}  // namespace heapspy
