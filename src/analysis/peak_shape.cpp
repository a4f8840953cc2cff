#include "analysis/peak_shape.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "analysis/rounding.h"

namespace heapspy {
namespace {

using OutlinePoints = std::span<const Outline::Point>;

constexpr double least_height = 8 << 20;

Seconds crossing(const Outline::Point& below, const Outline::Point& above, double level) {
  return below.time +
         (above.time - below.time) * (level - below.amount) / (above.amount - below.amount);
}

// The rises and falls between two levels.
struct Teeth {
  std::uint64_t count = 0;
  double share_of_time = 0;  // Above the middle.
};

// A tooth counts from three quarters of the height, or from half if the watch has cut it short. It
// ends below a quarter.
Teeth count_teeth(OutlinePoints points, double low, double high, Seconds watched) {
  const auto height = [&](const Outline::Point& point) {
    return (point.amount - low) / (high - low);
  };
  Teeth teeth;
  Seconds up{};
  bool is_up = false;
  for (std::size_t index = 0; index < points.size(); ++index) {
    const bool is_last = index + 1 == points.size();
    const double here = height(points[index]);
    if (!is_up && here >= (index == 0 || is_last ? 0.5 : 0.75)) {
      is_up = true;
      ++teeth.count;
    }
    is_up &= here > 0.25;
    const double next = is_last ? here : height(points[index + 1]);
    const auto [lower, higher] = std::minmax(here, next);
    const double share = lower >= 0.5 ? 1 : higher <= 0.5 ? 0 : (higher - 0.5) / (higher - lower);
    up += ((is_last ? watched : points[index + 1].time) - points[index].time) * share;
  }
  teeth.share_of_time = watched > Seconds::zero() ? up / watched : 0;
  return teeth;
}

// The lowest that it falls to once it has been near the top. A program's start is lower still, and
// says nothing of its cycles.
double trough_of(OutlinePoints points, double high) {
  const double lowest = std::ranges::min(points, {}, &Outline::Point::amount).amount;
  const auto near_top = std::ranges::find_if(points, [&](const Outline::Point& point) {
    return point.amount >= std::lerp(lowest, high, 0.75);
  });
  return std::ranges::min(OutlinePoints(near_top, points.end()), {}, &Outline::Point::amount)
      .amount;
}

}  // namespace

bool is_well_above(double size, double base) {
  return size - base >= std::max(least_height, base / 5);
}

Stretch stretch_above(const Outline& outline, double level, Seconds watched) {
  const OutlinePoints points = outline.points;
  const auto top = std::ranges::max_element(points, {}, &Outline::Point::amount);
  if (top == points.end() || top->amount <= level) return {};
  auto first = top;
  auto last = top;
  while (first != points.begin() && first[-1].amount > level) --first;
  while (last + 1 != points.end() && last[1].amount > level) ++last;
  return {
      first == points.begin() ? first->time : crossing(first[-1], *first, level),
      last + 1 == points.end() ? std::max(watched, last->time) : crossing(last[1], *last, level)};
}

void judge_peak(const PeakLog::Peak& measured, const PeakSetting& setting, Peak& peak) {
  using enum Peak::Shape;
  const OutlinePoints points = measured.outline.points;
  if (points.empty()) return;
  const double high = std::ranges::max(points, {}, &Outline::Point::amount).amount;
  const double ends = std::max(setting.start, setting.end);
  const double trough = trough_of(points, high);
  const Teeth teeth =
      is_well_above(high, trough) ? count_teeth(points, trough, high, setting.watched) : Teeth{1};
  // Near a limit, it matters however large the process is, and however often it has come through.
  const bool is_near_limit = setting.room && high >= 0.85 * *setting.room;
  const auto stands_above = [&](double base) {
    return is_well_above(high, base) || (is_near_limit && high - base >= least_height);
  };
  constexpr std::uint64_t routine = 5;
  const bool is_routine =
      teeth.count >= routine || (teeth.count >= 2 && teeth.share_of_time >= 0.25);
  peak.shape = is_routine && !is_near_limit                      ? cycle
               : stands_above(ends)                              ? spike
               : is_well_above(high, high - setting.freed_since) ? kept
               : stands_above(setting.start)                     ? last
                                                                 : slight;
  peak.times = std::max<std::uint64_t>(teeth.count, 1);
  const double base = peak.shape == spike ? ends : peak.shape == cycle ? trough : setting.start;
  const Stretch stretch = stretch_above(measured.outline, (base + high) / 2, setting.watched);
  peak.from_seconds = rounded(std::max(stretch.from.count(), 0.0), 1000);
  peak.seconds = rounded((stretch.until - stretch.from).count(), 1000);
}

}  // namespace heapspy
