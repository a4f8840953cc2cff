#include "probe/jump/fast_path_cost.h"

#include <algorithm>

#include "probe/stub/gaps.h"

namespace heapspy {
namespace {

// Each step waits for the last, so a busy thread on the same core makes no difference.
Seconds time_of_a_step() {
  constexpr int steps = 4000;
  constexpr int attempts = 8;
  Seconds least(1);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const Stopwatch stopwatch;
    std::uint64_t state = 0;
    for (int step = 0; step < steps; ++step) {
      state = stub::next_random(state);
      asm volatile("" : "+r"(state));
    }
    least = std::min(least, stopwatch.elapsed());
  }
  return least / steps;
}

}  // namespace

Seconds fast_path_cost() {
  // `scripts/bench own-estimate` puts the estimate beside the measurement.
  constexpr double steps = 1.7;
  static const Seconds cost = steps * time_of_a_step();
  return cost;
}

}  // namespace heapspy
