#pragma once

#include <atomic>
#include <optional>

#include "watch/options.h"

namespace heapspy {

// When one scan has to be given up, for the target's sake or the user's. Each of these throws
// ScanAbandoned with the reason.
class ScanLimits {
 public:
  // With `is_at_exit` the process has nothing left to do, so it may wait for any time.
  ScanLimits(const WatchOptions& options, bool is_at_exit);

  void require_time_to_stop(std::size_t threads, std::uint64_t bytes_to_scan) const;
  void note_process_stopped() { stopped_.emplace(); }
  void note_process_resumed() { stopped_.reset(); }
  // Cheap enough to call for each page.
  void check();
  void cancel() { is_cancelled_ = true; }

  Seconds time_to_copy() const;

 private:
  void check_memory() const;

  Seconds max_pause_ = Seconds::max();
  bool is_on_small_device_ = false;
  std::uint64_t own_bytes_before_;
  std::optional<Stopwatch> stopped_;
  Deadline next_memory_check_{Seconds::zero()};
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace heapspy
