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

FastPathCost fast_path_cost(Seconds between_calls) {
  // `scripts/bench slowdown` puts the estimate beside the measurement.
  constexpr double steps = 2.4;
  static const Seconds most = steps * time_of_a_step();
  // In a tight loop, the processor keeps the stub decoded and overlaps it with the rest.
  const Seconds whole = most * (between_calls / (between_calls + 2.5 * most));
  return {whole * 0.55, whole * 0.2, whole * 0.25};
}

}  // namespace heapspy
