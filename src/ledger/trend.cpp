#include "ledger/trend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace heapspy {
namespace {

using Point = Series::Point;
using Points = std::span<const Point>;

constexpr Seconds shortest_growth{0.5};
constexpr std::size_t fewest_points = 8;  // Two in each quarter, to take the lowest of.
constexpr int fewest_steps = 4;           // As many as quarters, so that one jump is no trend.

Point lowest(Points points) {
  return points.empty() ? Point{} : std::ranges::min(points, {}, &Point::floor);
}

Point highest(Points points) {
  return points.empty() ? Point{} : std::ranges::max(points, {}, &Point::floor);
}

double noise_between(Point one, Point other) {
  return std::sqrt(one.variance + other.variance);
}

double slope(Points points, Seconds period) {
  const double middle = static_cast<double>(points.size() - 1) / 2;
  double moment = 0;
  double spread = 0;
  for (std::size_t index = 0; index < points.size(); ++index) {
    const double distance = static_cast<double>(index) - middle;
    moment += distance * (points[index].floor - points.front().floor);
    spread += distance * distance;
  }
  return spread > 0 ? moment / spread / period.count() : 0;
}

struct Shape {
  int new_heights = 0;
  double deepest_fall = 0;
};

Shape shape_of(Points points) {
  Shape shape;
  double peak = points.front().floor;
  for (const Point& point : points) {
    shape.new_heights += point.floor > peak ? 1 : 0;
    peak = std::max(peak, point.floor);
    shape.deepest_fall = std::max(shape.deepest_fall, peak - point.floor);
  }
  return shape;
}

// The first quarter is not looked at: there, everything that is allocated looks like growth.
bool rises_throughout(Points points, double typical_bytes, bool early_blocks_survive) {
  const auto quarter = [&](std::size_t n) {
    const std::size_t start = points.size() * n / 4;
    return lowest(points.subspan(start, points.size() * (n + 1) / 4 - start));
  };
  const std::array marks = {quarter(1), quarter(2), quarter(3),
                            lowest(points.last(1 + points.size() / 48))};
  const double rise = marks[3].floor - marks[0].floor;
  const double last_rise = marks[3].floor - marks[2].floor;
  // Sampling noise reaches 3 standard deviations in 0.13% of flat sites. A count that wanders, or a
  // collector's sawtooth, falls about as far as it climbs, so a rise must be twice the deepest
  // fall.
  const Shape shape = shape_of(points);
  if (marks[1].floor <= marks[0].floor || marks[2].floor <= marks[1].floor || last_rise <= 0 ||
      rise < 3 * noise_between(marks[0], marks[3]) || shape.new_heights < fewest_steps ||
      rise < 2 * shape.deepest_fall) {
    return false;
  }
  // A cache slows down as it fills: the last of the three rises must be half their mean. With few
  // blocks a leak slows by chance too: n blocks of b bytes vary by b * sqrt(n) = sqrt(rise * b).
  const double usual_rise = rise / 3;
  const double chance = std::min(std::sqrt(usual_rise * typical_bytes), usual_rise / 3);
  if (last_rise < usual_rise / 2 - chance) return false;
  // Where blocks come and go, chance alone can carry a plateau upwards: the chance of sampling,
  // and that of their number, for which two readings differ by sqrt(2 * bytes * b). Two standard
  // deviations let 2.3% of plateaus through.
  const double replaceable = early_blocks_survive ? points.front().floor : marks[3].floor;
  if (replaceable == 0) return true;
  const double wander = shape.deepest_fall > 0 ? std::sqrt(2 * replaceable * typical_bytes) : 0;
  return last_rise >= 2 * std::max(wander, noise_between(marks[2], marks[3]));
}

}  // namespace

std::optional<Growth> find_growth(const Series& series, const Survivors& survivors) {
  const Points all = series.points;
  const auto first = std::ranges::find_if(all, [](const Point& point) { return point.floor > 0; });
  const std::size_t shortest = std::max(
      {fewest_points, all.size() / 5, static_cast<std::size_t>(shortest_growth / series.period)});
  // A site that has been there all along may have begun to leak only lately.
  for (std::size_t length = std::min<std::size_t>(all.end() - first + 1, all.size());
       length >= shortest; length = length * 2 / 3) {
    const Points span = all.last(length);
    const std::size_t start = all.size() - length;
    const Seconds first_quarter_end = series.period * (start + length / 4);
    if (span.back().floor > highest(all.first(start)).floor &&
        rises_throughout(span, survivors.typical_bytes,
                         survivors.oldest_birth <= first_quarter_end)) {
      return Growth{slope(span, series.period), span.back().floor - span.front().floor};
    }
  }
  return std::nullopt;
}

bool has_levelled_off(const Series& series) {
  const Points all = series.points;
  if (series.period * all.size() < 2 * shortest_growth) return false;
  const Point before = highest(all.first(all.size() * 2 / 3));
  // The level must be known to a quarter, which takes 16 samples: 1 / sqrt(16). The last third may
  // then pass it by a tenth, where a steady leak would pass it by half.
  return before.floor > 0 && std::sqrt(before.variance) <= before.floor / 4 &&
         highest(all).floor <= before.floor * 1.1 + std::sqrt(before.variance) / 2;
}

double recent_floor(const Series& series) {
  return lowest(Points(series.points).last((series.points.size() + 3) / 4)).floor;
}

double recent_slope(const Series& series) {
  return slope(Points(series.points).last(series.points.size() / 2), series.period);
}

}  // namespace heapspy
