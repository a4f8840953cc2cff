#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "attach/stopped_thread.h"

namespace heapspy {

// The kernel wakes a traced thread even for a signal that it ignores. A call such as epoll_wait
// then has to start over, with its whole timeout, and would never time out while such signals keep
// coming. So this keeps the time at which the call was first due, and ends it then. Nothing in the
// thread is changed before that, so without heapspy the call merely takes longer.
class Timeouts {
 public:
  // The kernel does not say since when a thread has slept. So from now on `look` keeps an eye on
  // it.
  void observe(Tid tid) { sleeps_.try_emplace(tid); }
  // Every few milliseconds. Returns the threads that have to be stopped, since their calls are due.
  std::vector<Tid> look();

  // For a thread that has just been woken, and whose call is to start over.
  void note_wake_up(const StoppedThread& thread);
  // For a thread that is about to go on. Ends its call if that is due. While this returns true,
  // the thread has to stop at its system calls, so that the end of this one is not missed.
  bool keep_time(StoppedThread& thread);
  void note_call_ended(Tid tid) { due_.erase(tid); }
  void forget(Tid tid);

 private:
  struct Sleep {
    std::uint64_t number;  // How many times the thread has gone to sleep.
    Stopwatch length;
  };
  struct Due {
    Deadline deadline;
    long result;
  };

  std::unordered_map<Tid, std::optional<Sleep>> sleeps_;
  std::unordered_map<Tid, Due> due_;
  Deadline next_look_{Seconds::zero()};
};

}  // namespace heapspy
