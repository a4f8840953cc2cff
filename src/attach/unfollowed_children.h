#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "attach/stopped_thread.h"

namespace heapspy {

// The children of a traced process that are not followed. Each is let go before it has run an
// instruction, so that it can be set-user-id, or be traced by its parent. It is named from outside.
class UnfollowedChildren {
 public:
  struct Summary {
    std::uint64_t count = 0;
    // Of the first few.
    std::vector<Pid> pids;
    std::vector<std::string> programs;
  };

  // While its parent stays stopped, the child cannot be collected before it has been named.
  void let_go(StoppedThread child);
  // Since the last call.
  Summary take() { return std::exchange(summary_, {}); }

 private:
  Summary summary_;
};

}  // namespace heapspy
