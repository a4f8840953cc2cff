#pragma once

#include <optional>

#include "probe/jump/curfew_clock.h"
#include "probe/jump/fast_path_cost.h"

namespace heapspy {

// What a process has done in some time.
struct Workload {
  double calls = 0;  // Of allocating functions.
  Seconds time{};
  Seconds processor_time{};
};

// The last phase of the curfew that is called for.
stub::Curfew::Phase choose_curfew(const Workload& work, const FastPathCost& cost, double budget,
                                  stub::Curfew::Phase before);

// Reckons what the calls that are not sampled cost, and imposes a curfew while that is over the
// budget.
class FixedCost {
 public:
  FixedCost(stub::Shared& shared, const stub::Settings& settings, double budget,
            Seconds processor_time)
      : shared_(shared), settings_(settings), budget_(budget), processor_time_(processor_time) {}

  // A few times a second. `processor_time` is the target's, so far.
  void review(Seconds processor_time, bool allows_curfew);
  void lift_curfew() { clock_.reset(); }
  bool has_curfew() const { return clock_.has_value(); }

  struct Totals {
    Seconds time{};
    Seconds floor{};
    double calls = 0;
    double counted_calls = 0;
  };
  // Up to now.
  Totals totals(Seconds processor_time) const;

 private:
  stub::Shared& shared_;
  const stub::Settings& settings_;
  const double budget_;
  // As of the last review.
  Totals totals_;
  Stopwatch period_;
  Seconds processor_time_;
  Workload recent_;  // Older periods count for ever less.
  std::atomic<std::int64_t> skipped_calls_ = 0;
  std::optional<CurfewClock> clock_;
};

}  // namespace heapspy
