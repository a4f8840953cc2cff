#include "watch/memory_gauge.h"

#include <algorithm>
#include <vector>

namespace heapspy {

void MemoryGauge::read(const Process& process, Seconds now, bool stub_is_mapped) {
  const auto usage = process.memory_usage();
  if (!usage) return;
  last_ = *usage;
  last_processor_time_ = process.processor_time().value_or(last_processor_time_);
  if (!first_) {
    first_ = usage;
    first_processor_time_ = last_processor_time_;
  }
  const auto rise = [](std::uint64_t from, std::uint64_t to) { return to - std::min(from, to); };
  if (stub_is_mapped)
    last_.resident -= std::min(last_.resident, rise(first_->shared, last_.shared));
  most_grown_ = std::max(most_grown_, rise(first_->anonymous, last_.anonymous));
  address_space_.record(now, static_cast<double>(last_.data), 0);
  anonymous_.record(now, static_cast<double>(last_.anonymous), 0);
}

std::optional<double> MemoryGauge::bytes_grown(Seconds now) const {
  if (!first_) return std::nullopt;
  // Allocators reserve address space by the megabyte, so only a rise in each half is growth.
  const std::vector<Series::Point> points = address_space_.series(now).points;
  const auto start = static_cast<double>(first_->data);
  const double middle = points.empty() ? start : points[points.size() / 2].floor;
  return std::max(static_cast<double>(most_grown_),
                  2 * std::min(middle - start, static_cast<double>(last_.data) - middle));
}

std::optional<Growth> MemoryGauge::growth(Seconds now) const {
  // Less than this is stacks and free lists being touched for the first time.
  constexpr double noticeable = 1 << 20;
  Series series = anonymous_.series(now);
  // Until the first reading, the history knows no better than zero.
  std::erase_if(series.points, [](const Series::Point& point) { return point.floor == 0; });
  const auto found = find_growth(series, {});
  return found && found->bytes >= noticeable ? found : std::nullopt;
}

}  // namespace heapspy
