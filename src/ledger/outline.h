#pragma once

#include <vector>

#include "base/clock.h"

namespace heapspy {

// An amount over time, as a line through a bounded number of points. The points that bend it least
// are dropped, so a spike of a second keeps its height and its width in a watch of a day.
struct Outline {
  static constexpr std::size_t most_points = 256;

  struct Point {
    Seconds time{};
    double amount = 0;
  };

  // The amount has just changed. Times must not go backwards.
  void record(Seconds time, double amount);

  std::vector<Point> points;
};

}  // namespace heapspy
