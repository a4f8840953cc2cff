#include "watch/memory_gauge.h"

#include <algorithm>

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
  most_grown_ = std::max(
      {most_grown_, rise(first_->anonymous, last_.anonymous), rise(first_->data, last_.data)});
  anonymous_.record(now, static_cast<double>(last_.anonymous), 0);
}

std::optional<double> MemoryGauge::bytes_grown() const {
  return first_ ? std::optional(static_cast<double>(most_grown_)) : std::nullopt;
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
