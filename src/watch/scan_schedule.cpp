#include "watch/scan_schedule.h"

#include <algorithm>

#include "attach/memory_limit.h"

namespace heapspy {
namespace {

// The attach has just paused the process, so it is given a moment to catch up.
constexpr Seconds first_count_time{0.25};
// Over less than this, the difference of two counts is mostly the work that was in hand.
constexpr Seconds shortest_count_span{1};
constexpr double usual_share_of_limit = 0.85;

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

void ScanSchedule::note_limit(const std::optional<MemoryLimit>& limit, const MemoryUsage& usage) {
  const ScanOptions& scan = options_.scan;
  // A scan's own memory could bring a limit that heapspy shares into reach. Under `run`, the scan
  // at the exit matters more, and an exit during another scan's pause would pass without it.
  const bool is_usual = limit && !limit->binds_heapspy && options_.wants_report &&
                        !options_.is_from_start() && scan.when != ScanOptions::When::never &&
                        !scan.stopped && !scan.skips_holders;
  high_bytes_.reset();
  if (!scan.above && !is_usual) return;
  const auto above = scan.above.value_or(ScanOptions::ShareOfLimit{usual_share_of_limit});
  if (const auto* const size = std::get_if<std::uint64_t>(&above)) {
    high_bytes_ = *size;
    return;
  }
  const auto bytes =
      static_cast<std::uint64_t>(std::get<ScanOptions::ShareOfLimit>(above).share *
                                 static_cast<double>(limit ? limit->limit : machine_memory()));
  // The group's other processes use up the limit too.
  const std::uint64_t others = limit ? limit->used - std::min(limit->used, usage.resident) : 0;
  high_bytes_ = bytes - std::min(bytes, others);
}

void ScanSchedule::note_size(const MemoryUsage& usage) {
  if (high_memory_ == HighMemory::awaited && high_bytes_ && usage.resident > *high_bytes_)
    high_memory_ = HighMemory::reached;
}

std::optional<ScanPurpose> ScanSchedule::start_if_due(Seconds now) {
  using enum ScanPurpose;
  if (high_memory_ == HighMemory::reached && now >= first_count_time) {
    high_memory_ = HighMemory::scanned;
    return purpose_ = high_memory;
  }
  if (now <
      std::min({first_count_.due, asked_for_.due, has_reader_ ? recount_.due : Seconds::max()}))
    return std::nullopt;
  purpose_ = now >= first_count_.due ? first_count : now >= asked_for_.due ? asked_for : recount;
  start_ = now;
  return purpose_;
}

ScanPurpose ScanSchedule::end_scan(Seconds now) {
  if (purpose_ == ScanPurpose::high_memory) return purpose_;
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
