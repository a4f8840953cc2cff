#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "attach/process.h"

namespace heapspy {

// The kernel's counts of the processes that its OOM killer has ended. It counts a victim just
// before it sends the SIGKILL, in the victim's control group and for the whole machine.
class OomKills {
 public:
  // While the process lives, so that other processes' deaths are not taken for its own.
  void note(const Process& process);
  // Whether there has been a kill since. Empty if no count can be read.
  std::optional<bool> have_risen() const;

 private:
  struct Counter {
    std::string path;
    std::uint64_t kills = 0;
  };

  // The narrowest first. A group may be removed as soon as it is empty, and then the next serves.
  std::vector<Counter> counters_;
};

}  // namespace heapspy
