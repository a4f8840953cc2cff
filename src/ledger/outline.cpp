#include "ledger/outline.h"

#include <cmath>

namespace heapspy {
namespace {

// The size of a process is read at least this often.
constexpr Seconds longest_between_readings{0.02};

// How far a point is from the line between its neighbours.
double bend_at(const Outline::Point& before, const Outline::Point& point,
               const Outline::Point& after) {
  const Seconds span = after.time - before.time;
  const double share = span > Seconds::zero() ? (point.time - before.time) / span : 0;
  return std::abs(point.amount - std::lerp(before.amount, after.amount, share));
}

}  // namespace

void Outline::record(Seconds time, double amount) {
  if (!points.empty() && time - points.back().time > 2 * longest_between_readings)
    points.push_back({time - longest_between_readings, points.back().amount});
  points.push_back({time, amount});
  while (points.size() > most_points) {
    auto least = points.begin() + 1;
    double least_bend = HUGE_VAL;
    for (auto point = least; point + 1 != points.end(); ++point) {
      const double bend = bend_at(point[-1], *point, point[1]);
      if (bend >= least_bend) continue;
      least = point;
      least_bend = bend;
    }
    points.erase(least);
  }
}

}  // namespace heapspy
