#include "ledger/memory_gauge.h"

#include <algorithm>
#include <vector>

namespace heapspy {

void MemoryGauge::read(Seconds now, const MemoryUsage& usage) {
  last = usage;
  if (!first) first = usage;
  most_grown = std::max(most_grown, last.anonymous - std::min(first->anonymous, last.anonymous));
  address_space.record(now, static_cast<double>(last.data), 0);
  anonymous.record(now, static_cast<double>(last.anonymous), 0);
}

std::optional<double> MemoryGauge::bytes_grown(Seconds now) const {
  if (!first) return std::nullopt;
  // Allocators reserve address space by the megabyte, so only a rise in each half is growth.
  const std::vector<Series::Point> points = address_space.series(now).points;
  const auto start = static_cast<double>(first->data);
  const double middle = points.empty() ? start : points[points.size() / 2].floor;
  return std::max(static_cast<double>(most_grown),
                  2 * std::min(middle - start, static_cast<double>(last.data) - middle));
}

std::optional<Growth> MemoryGauge::growth(Seconds now) const {
  Series series = anonymous.series(now);
  // Until the first reading, the history knows no better than zero.
  std::erase_if(series.points, [](const Series::Point& point) { return point.floor == 0; });
  if (series.points.empty()) return std::nullopt;
  const double lowest = std::ranges::min(series.points, {}, &Series::Point::floor).floor;
  for (Series::Point& point : series.points) point.floor -= lowest;
  return find_growth(series, {});
}

}  // namespace heapspy
