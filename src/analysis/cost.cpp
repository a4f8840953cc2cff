#include "analysis/cost.h"

#include <algorithm>

namespace heapspy {
namespace {

// Threads that run side by side each lose only their own part.
Seconds running_time(const Observations& observed) {
  return std::max({observed.watched, observed.processor_time, Seconds(1e-3)});
}

}  // namespace

double sampling_overhead_of(const Observations& observed) {
  return std::min(1.0, observed.statistics.sampling_time / running_time(observed));
}

double overhead_of(const Observations& observed) {
  const Seconds lost = observed.statistics.sampling_time + observed.statistics.fast_path_time;
  // A thread that waits for heapspy uses no processor. If it has lost more time than it has run
  // for, it has mostly waited, and was busy for the two together.
  const Seconds busy =
      observed.processor_time + (lost > observed.processor_time ? lost : Seconds());
  // A service's work slows down by the share of its busy time, however long it rests in between,
  // unless it hardly runs. A program that `run` has started is judged by how long it takes.
  const Seconds least = running_time(observed) / (observed.config.is_from_start ? 1 : 4);
  return lost / std::max(busy, least);
}

double overhead_floor_of(const Observations& observed) {
  const Seconds lost = observed.statistics.sampling_time + observed.statistics.fast_path_time;
  return lost > Seconds::zero()
             ? overhead_of(observed) * std::clamp(observed.statistics.floor_time / lost, 0.0, 1.0)
             : 0;
}

}  // namespace heapspy
