#include "watch/scan_schedule.h"

#include <algorithm>

namespace heapspy {
namespace {

// The attach has just paused the process, so it is given a moment to catch up.
constexpr Seconds first_count_time{0.25};
// Over less than this, the difference of two counts is mostly the work that was in hand.
constexpr Seconds shortest_count_span{1};

}  // namespace

ScanSchedule::ScanSchedule(const WatchOptions& options) : options_(options) {
  if (!options.scan.periods || options.scan.when == ScanOptions::When::never) return;
  const Seconds period = options.scan.periods->first;
  // A master's workers are not all scanned at once.
  constexpr int turns = 8;
  const int turn = options.follow_children ? raw(options.pid) % turns : 0;
  asked_for_ = {period + period * turn / turns, options.scan.periods};
}

void ScanSchedule::plan_counts() {
  if (options_.duration.value_or(Seconds::max()) < first_count_time + shortest_count_span) return;
  first_count_.due = first_count_time;
  // A scan that holds the process still is made only when the user has asked for one.
  if (!options_.scan.stopped)
    recount_ = {2 * shortest_count_span, {{.first = shortest_count_span, .longest = Seconds(600)}}};
}

std::optional<ScanPurpose> ScanSchedule::start_if_due(Seconds now) {
  using enum ScanPurpose;
  if (now <
      std::min({first_count_.due, asked_for_.due, has_reader_ ? recount_.due : Seconds::max()}))
    return std::nullopt;
  purpose_ = now >= first_count_.due ? first_count : now >= asked_for_.due ? asked_for : recount;
  start_ = now;
  return purpose_;
}

ScanPurpose ScanSchedule::end_scan(Seconds now) {
  if (purpose_ == ScanPurpose::asked_for) asked_for_.restart(start_, now);
  (purpose_ == ScanPurpose::first_count ? first_count_ : recount_).restart(start_, now);
  return purpose_;
}

// However large the heap is, scans take a twentieth of the time at most.
void ScanSchedule::Timer::restart(Seconds start, Seconds end) {
  due = Seconds::max();
  if (!periods) return;
  periods->first = std::min(2 * periods->first, periods->longest);
  due = start + std::max(periods->first, (end - start) * 20);
}

}  // namespace heapspy
