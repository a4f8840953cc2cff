#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/clock.h"

namespace heapspy {

enum class ProcessEnd : std::uint8_t { exited, exec };

// A process that a signal has ended.
struct Death {
  int signal = 0;
  bool in_stub = false;  // The signal came from a fault in heapspy's code in the process.
  std::optional<bool> by_oom_killer;  // Only for SIGKILL, and if the kernel's counter can be read.
};

struct MemoryUsage {
  std::uint64_t resident = 0;
  std::uint64_t shared = 0;      // The part of that in shared memory, such as the stub's.
  std::uint64_t anonymous = 0;   // Resident or swapped out.
  std::uint64_t data = 0;        // Private and writable, whether touched or not.
  std::uint64_t high_water = 0;  // The most that `resident` has been since the program started.
  std::uint64_t files = 0;       // The part of `resident` in mapped files.

  // Without the pages of files, which the kernel can take back.
  std::uint64_t own() const { return anonymous + shared; }
  bool operator==(const MemoryUsage&) const = default;
};

// The limit of the control group, among a process's own and those above it, with the least room.
struct MemoryLimit {
  std::uint64_t limit = 0;
  std::uint64_t used = 0;      // Without the file cache, which the kernel takes back first.
  bool binds_heapspy = false;  // heapspy's own memory counts against it too. It is not recorded.

  std::uint64_t room() const { return limit - std::min(limit, used); }
};

// A process's resident memory, by what it is mapped as. heapspy's own is left out.
struct ResidentSplit {
  std::uint64_t files = 0;  // With shared memory, in recordings by release 0.1.
  std::uint64_t stacks = 0;
  std::uint64_t anonymous = 0;  // All the rest, the heap included.
  std::uint64_t shared = 0;
  // All of it, with each page split among the processes that map it. 0 in older recordings.
  std::uint64_t proportional = 0;
};

struct ProbeStatistics {
  std::uint64_t dropped_events = 0;
  std::uint64_t unread_stacks = 0;  // The thread could not wait any longer for heapspy.
  // What all of the target's threads have lost: to samples, as measured, and to every other call.
  Seconds sampling_time{};
  Seconds fast_path_time{};
  std::uint64_t children = 0;  // That the process has started, if those are counted.
  Seconds floor_time{};        // The part of `fast_path_time` that no curfew can spare.
  double uncounted_share = 0;  // Of the allocations, because of a curfew.
  Seconds silent_time{};       // For which the budget allowed hardly any sample.
};

}  // namespace heapspy
