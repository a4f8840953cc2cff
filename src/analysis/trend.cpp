#include "analysis/trend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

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

// The least-squares line through some points, one step apart.
struct Line {
  explicit Line(Points points)
      : count(static_cast<double>(points.size())), change(slope(points, Seconds(1))) {
    for (const Point& point : points) mean += point.floor / count;
    for (const Point& point : points) squares += std::pow(point.floor - mean, 2);
  }

  double at(std::size_t index) const {
    return mean + change * (static_cast<double>(index) - (count - 1) / 2);
  }
  double misfit() const { return std::max(squares - change * change * spread, 0.0); }
  double scatter() const { return std::sqrt(misfit() / (count - 2)); }

  double count;
  double change;
  double spread = count * (count * count - 1) / 12;  // The squares of the indices about their mean.
  double mean = 0;
  double squares = 0;  // Of the points about their mean.
};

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

// The floor at the start of the second, third and fourth quarters, and at the end. The first
// quarter is not looked at: there, everything that is allocated looks like growth.
struct Marks {
  explicit Marks(Points points) {
    for (std::size_t quarter = 1; quarter < 4; ++quarter) {
      const std::size_t start = points.size() * quarter / 4;
      at.at(quarter - 1) = lowest(points.subspan(start, points.size() * (quarter + 1) / 4 - start));
    }
    at[3] = lowest(points.last(1 + points.size() / 48));
    first = at[1].floor - at[0].floor;
    second = at[2].floor - at[1].floor;
    last = at[3].floor - at[2].floor;
  }

  double rise() const { return first + second + last; }

  std::array<Point, 4> at;
  // The three rises between them.
  double first;
  double second;
  double last;
};

// A cache slows down as it fills. With few blocks a leak slows by chance too: n blocks of b bytes
// vary by b * sqrt(n) = sqrt(rise * b).
bool is_slowing(const Marks& marks, double typical_bytes, int steps) {
  const double usual = marks.rise() / 3;
  const double chance = std::sqrt(usual * typical_bytes);
  const bool slows_steadily = marks.first > marks.second && marks.second > marks.last;
  return marks.last < usual / 2 - std::min(chance, usual / 3) ||
         (slows_steadily && marks.last < marks.first * 0.6 - 2 * chance - marks.rise() / steps);
}

bool rises_throughout(Points points, double typical_bytes, bool early_blocks_survive) {
  // Sampling noise reaches 3 standard deviations in 0.13% of flat sites. A count that wanders, or a
  // collector's sawtooth, falls about as far as it climbs, so a rise must be twice the deepest
  // fall.
  const Marks marks(points);
  const Shape shape = shape_of(points);
  // Where nothing is freed, early samples are in both readings, so a heavy one adds no noise. The
  // factor makes the two ways agree for a leak that is sampled evenly.
  const double added =
      std::sqrt(std::max(marks.at[3].variance - marks.at[0].variance, 0.0) * 5 / 3);
  const double noise = noise_between(marks.at[0], marks.at[3]);
  if (marks.first <= 0 || marks.second <= 0 || marks.last <= 0 ||
      marks.rise() < 3 * (shape.deepest_fall > 0 ? noise : std::min(noise, added)) ||
      shape.new_heights < fewest_steps || marks.rise() < 2 * shape.deepest_fall ||
      is_slowing(marks, typical_bytes, shape.new_heights))
    return false;
  // Where blocks come and go, chance alone can carry a plateau upwards: the chance of sampling,
  // and that of their number, for which two readings differ by sqrt(2 * bytes * b). Two standard
  // deviations let 2.3% of plateaus through.
  const double replaceable = early_blocks_survive ? points.front().floor : marks.at[3].floor;
  if (replaceable == 0) return true;
  const double wander = shape.deepest_fall > 0 ? std::sqrt(2 * replaceable * typical_bytes) : 0;
  return marks.last >= 2 * std::max(wander, noise_between(marks.at[2], marks.at[3]));
}

// Whether a rise at the end of the series stands out from what came before it: from the falls of a
// site that works in bursts, and from the steeper rise of a cache that is nearly full.
bool stands_out(Points all, std::size_t length) {
  const Points before = all.first(all.size() - length + 1);
  const double peak = highest(before).floor;
  const Points just_before = before.last(std::min(before.size(), length));
  const double earlier_rise = just_before.back().floor - just_before.front().floor;
  return all.back().floor - peak > std::max(2 * shape_of(before).deepest_fall, peak / 10) &&
         earlier_rise / static_cast<double>(just_before.size()) <
             1.25 * (all.back().floor - before.back().floor) / static_cast<double>(length);
}

// The rest are for a site whose oldest blocks have been freed, as in a queue or a cache.

// Live bytes are the rate of allocation times the lifetime. If it is the rate that has risen, and
// not the lifetime, entries expire as they always did.
bool follows_its_load(const Series& series, Points span, const SeriesFacts& facts) {
  const Seconds now = series.period * series.points.size();
  const double recent_rate =
      span.back().floor / std::max(now - facts.oldest_birth, series.period).count();
  double mean = 0;
  for (const Point& point : span) mean += point.floor / static_cast<double>(span.size());
  return recent_rate > facts.allocated_per_second * std::sqrt(span.back().floor / mean);
}

// It has just become full if its last sixteenth of the rise took twice as long as any other.
bool has_stalled(Points span) {
  const double step = (span.back().floor - span.front().floor) / 16;
  const auto time_for_step = [&](std::size_t end) {
    std::size_t start = end;
    while (start > 0 && span[start].floor > span[end].floor - step) --start;
    return end - start;
  };
  const std::size_t last = time_for_step(span.size() - 1);
  std::size_t longest = 1;
  for (std::size_t end = 0; end + last < span.size(); ++end)
    longest = std::max(longest, time_for_step(end));
  return last > 2 * longest;
}

}  // namespace

std::optional<Growth> find_growth(const Series& series, const SeriesFacts& facts) {
  const Points all = series.points;
  if (all.empty()) return std::nullopt;
  const auto first = std::ranges::find_if(all, [](const Point& point) { return point.floor > 0; });
  const std::size_t shortest = std::max(
      {fewest_points, all.size() / 5, static_cast<std::size_t>(shortest_growth / series.period)});
  const std::size_t whole = std::min<std::size_t>(all.end() - first + 1, all.size());
  // A site that has been there all along may have begun to leak only lately.
  // One that leaks in bursts may have been between two at the attach.
  for (std::size_t length = whole >= all.size() * 3 / 4 ? all.size() : whole; length >= shortest;
       length = length > whole ? whole : length * 2 / 3) {
    const Points span = all.last(length);
    const bool early_blocks_survive =
        facts.oldest_birth <= series.period * (all.size() - length + length / 4);
    if (!rises_throughout(span, facts.typical_bytes, early_blocks_survive) ||
        (length < whole && !stands_out(all, length)))
      continue;
    // A backlog builds up now and then in any queue, so it has to do so for most of the watch.
    if (!early_blocks_survive &&
        (length < all.size() * 2 / 3 || follows_its_load(series, span, facts)))
      continue;
    if (facts.oldest_birth > series.period * (first - all.begin()) &&
        shape_of(span).deepest_fall > 0 && has_stalled(span))
      return std::nullopt;
    // A block that takes the place of one from before the attach starts with a jump.
    const double rate = slope(span.subspan(1 + length / 32), series.period);
    return Growth{rate, std::min(span.back().floor - span.front().floor,
                                 2 * rate * (series.period * length).count())};
  }
  return std::nullopt;
}

std::optional<Growth> find_page_growth(const Series& touched) {
  const auto growth = find_growth(touched, {});
  return growth && growth->bytes >= 128 << 10 ? growth : std::nullopt;
}

// The steps of the series are fitted by a line, and their scatter about it gives its error. The
// first eighth is left out, where short-lived blocks add to the steps.
std::optional<double> find_slowdown(const Series& series) {
  const Points points = Points(series.points).subspan(series.points.size() / 8);
  if (points.size() < 2 * fewest_points) return std::nullopt;
  std::vector<Point> steps;
  for (std::size_t index = 1; index < points.size(); ++index)
    steps.push_back({points[index].floor - points[index - 1].floor});
  // A table that doubles makes one step far above the line, which says nothing of the pace.
  const Line rough(steps);
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].floor > rough.at(index) + 3 * rough.scatter())
      steps[index].floor = rough.at(index);
  }
  const Line line(steps);
  if (line.mean <= 0 || -line.change * line.count < line.mean / 5 ||
      -line.change < 4 * line.scatter() / std::sqrt(line.spread))
    return std::nullopt;
  // A load that drops once is no cache, so the line has to fit about as well as any one drop does.
  double excess = 0;
  for (std::size_t before = 1; before < steps.size(); ++before) {
    const auto early = static_cast<double>(before);
    excess += steps[before - 1].floor - line.mean;
    const double by_drop = excess * excess * line.count / (early * (line.count - early));
    if (line.misfit() > 1.25 * (line.squares - by_drop)) return std::nullopt;
  }
  // Its pace falls by a fixed share in each step, and the rest is their geometric series.
  const double last_step = std::max(0.0, line.mean + line.change * line.count / 2);
  return points.back().floor + last_step * line.mean / -line.change;
}

// Each rise is then a fixed share of the one before, and the rest is their geometric series.
std::optional<double> find_ceiling(const Series& series) {
  if (series.points.size() < fewest_points) return std::nullopt;
  const Marks marks(series.points);
  const double level = marks.at[3].floor;
  if (marks.last <= level / 200 || marks.second <= marks.last || marks.first <= marks.second ||
      shape_of(series.points).deepest_fall > marks.last)
    return std::nullopt;
  const double share = std::sqrt(marks.last / marks.first);
  return share < 0.8 ? std::optional(level + marks.last * share / (1 - share)) : std::nullopt;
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

void add_series(Series& sum, const Series& series) {
  if (series.points.empty()) return;
  sum.period = series.period;
  sum.points.resize(std::max(sum.points.size(), series.points.size()));
  for (std::size_t index = 0; index < series.points.size(); ++index) {
    sum.points[index].floor += series.points[index].floor;
    sum.points[index].variance += series.points[index].variance;
  }
}

double recent_floor(const Series& series) {
  return lowest(Points(series.points).last((series.points.size() + 3) / 4)).floor;
}

double recent_slope(const Series& series) {
  return slope(Points(series.points).last(series.points.size() / 2), series.period);
}

}  // namespace heapspy
