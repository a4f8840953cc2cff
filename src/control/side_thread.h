#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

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
  // For the work, wherever it holds no lock. It returns at once on any other thread.
  void park_if_asked();

  // A fork copies only the calling thread, and a lock that another holds then stays taken for good.
  // So the main thread asks this until it is true, and calls `resume` after the fork.
  bool park();
  void resume();
  // For the main thread: runs any errand. True once, when the work has ended; or throws as it did.
  bool has_ended(Seconds patience);

 private:
  enum class Parking : std::uint8_t { no, asked, parked };

  std::atomic<Parking> parking_ = Parking::no;
  std::thread::id main_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::packaged_task<void()> errand_;
  std::future<void> result_;
};

}  // namespace heapspy
