#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "probe_arch/primitives.h"

namespace heapspy {

// Relates the processor's tick counter, which is all that the stub can read, to seconds.
class TickClock {
 public:
  // More exact the longer the clock has lived.
  double ticks_per_second() const {
    constexpr Seconds shortest_measurement{0.002};
    while (watch_.elapsed() < shortest_measurement) nap(shortest_measurement - watch_.elapsed());
    const auto ticks = static_cast<double>(stub::ticks() - start_);
    return std::max(ticks / watch_.elapsed().count(), 1e6);
  }

 private:
  Stopwatch watch_;
  std::uint64_t start_ = stub::ticks();
};

}  // namespace heapspy
