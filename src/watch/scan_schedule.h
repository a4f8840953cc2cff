#pragma once

#include <algorithm>

#include "watch/options.h"

namespace heapspy {

// When to scan while the watch goes on.
class ScanSchedule {
 public:
  explicit ScanSchedule(const WatchOptions& options) {
    if (!options.scan.periods || options.scan.when == ScanOptions::When::never) return;
    period_ = options.scan.periods->first;
    longest_ = options.scan.periods->longest;
    // A master's workers are not all scanned at once.
    constexpr int turns = 8;
    due_ = period_ +
           (options.follow_children ? period_ * (raw(options.pid) % turns) / turns : Seconds());
  }

  bool is_due(Seconds now) const { return now >= due_; }

  // However large the heap is, scans take a twentieth of the time at most.
  void note_scan(Seconds start, Seconds end) {
    if (due_ == Seconds::max()) return;
    period_ = std::min(2 * period_, longest_);
    due_ = start + std::max(period_, (end - start) * 20);
  }

 private:
  Seconds period_{};
  Seconds longest_{};
  Seconds due_ = Seconds::max();
};

}  // namespace heapspy
