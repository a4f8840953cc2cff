#pragma once

#include <functional>
#include <optional>

#include "scan/scan.h"
#include "watch/snapshot_taker.h"
#include "watch/subject.h"

namespace heapspy {

// Decides when and how the heap is scanned, and keeps the results in the observations.
class Scanner {
 public:
  Scanner(Subject& seen, const WatchOptions& options, Console& console)
      : seen_(seen), options_(options), console_(console) {}

  // Before the breakpoints go in, to compare with afterwards.
  void count_heap_before();
  // With the breakpoints in place, which stay.
  void scan_now(Probe& probe);
  void scan_at_exit(Probe& probe, const ExitCall& call);
  // Calls `detach` as early as it can.
  void scan_finally(Probe* probe, const std::function<void()>& detach);

 private:
  SnapshotTerms usual_terms() const;
  ScanRequest make_request() const;
  bool scan(const SnapshotTerms& terms);
  void collect_clone();

  Subject& seen_;
  const WatchOptions& options_;
  Console& console_;
  std::optional<ExitCall> first_exit_call_;
  bool has_scanned_at_exit_ = false;
  int spare_attempts_ = 0;
  bool was_put_off_ = false;  // A thread was changing the heap.
};

}  // namespace heapspy
