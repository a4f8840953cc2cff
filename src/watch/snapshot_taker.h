#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attach/memory_map.h"
#include "probe/probe.h"
#include "scan/snapshot.h"
#include "watch/console.h"

namespace heapspy {

struct SnapshotTerms {
  std::optional<Seconds> max_pause;
  std::optional<std::uint64_t> max_own_memory;
  bool may_clone = true;
  bool ends_events = false;
  std::optional<ExitCall> exiting;
  double job_bytes_per_second = 200e6;  // To tell whether the job would fit in the pause.
  // Stops the threads. Without it they are paused for the purpose.
  Probe* probe = nullptr;
  // Called as soon as they run again, or it is clear that they will not be stopped.
  std::function<void()> after_pause = [] {};
};

using SnapshotJob = std::function<void(const Snapshot&, const ScanProgress&)>;

struct SnapshotOutcome {
  std::optional<std::string> obstacle;  // Why the job was not done.
  bool may_have_cloned = false;         // If so, remove_stub has to collect the clone.
};

// Runs the job on the target's memory as it is now: on a clone of it, so that the target pauses
// only for a fork, or else on the target itself if that is quick enough.
SnapshotOutcome run_on_snapshot(Target& target, const std::vector<MappingUsage>& usage,
                                const SnapshotTerms& terms, Console& console,
                                const SnapshotJob& job);

}  // namespace heapspy
