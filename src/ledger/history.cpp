#include "ledger/history.h"

#include <algorithm>

namespace heapspy {
namespace {

constexpr Seconds shortest_period{0.025};
constexpr std::uint64_t most_periods = 64;

}  // namespace

void History::advance_to(Seconds time) {
  const auto tick = static_cast<std::uint64_t>(std::max(0.0, time / shortest_period));
  if (tick >> doublings_ <= open_.index) return;

  const float before = closed_.empty() ? 0 : closed_.back().last.amount;
  if (open_.floor.amount != before || open_.last.amount != before) closed_.push_back(open_);
  for (; tick >> doublings_ >= most_periods; ++doublings_) {
    std::vector<Period> merged;
    for (Period period : closed_) {
      const bool is_second_half = period.index % 2 == 1;
      period.index /= 2;
      // The first half is the period before, or a quiet time at the level where that one ended.
      Level earlier = merged.empty() ? Level{} : merged.back().last;
      if (!merged.empty() && merged.back().index == period.index) {
        earlier = merged.back().floor;
        merged.pop_back();
      }
      if (is_second_half && earlier.amount < period.floor.amount) period.floor = earlier;
      merged.push_back(period);
    }
    closed_ = std::move(merged);
  }

  const auto index = static_cast<std::uint32_t>(tick >> doublings_);
  open_ = {index, open_.last, open_.last};
  if (!closed_.empty() && closed_.back().index == index) {
    open_ = closed_.back();
    closed_.pop_back();
  }
}

std::optional<History> History::restored(State state) {
  constexpr int most_doublings = 40;
  const bool is_in_order = std::ranges::adjacent_find(state.closed, std::greater_equal(),
                                                      &Period::index) == state.closed.end() &&
                           (state.closed.empty() || state.closed.back().index < state.open.index);
  if (!is_in_order || state.open.index >= most_periods || state.doublings > most_doublings)
    return std::nullopt;
  History history;
  history.closed_ = std::move(state.closed);
  history.open_ = state.open;
  history.doublings_ = state.doublings;
  return history;
}

void History::record(Seconds time, double amount, double variance) {
  advance_to(time);
  open_.last = {static_cast<float>(amount), static_cast<float>(variance)};
  if (open_.last.amount < open_.floor.amount) open_.floor = open_.last;
}

Series History::series(Seconds now) const {
  History copy = *this;
  copy.advance_to(now);
  Series series{.period = shortest_period * static_cast<double>(1ULL << copy.doublings_),
                .points = {}};
  Level level;
  auto next = copy.closed_.begin();
  for (std::uint32_t index = 0; index < copy.open_.index; ++index) {
    Level floor = level;
    if (next != copy.closed_.end() && next->index == index) {
      floor = next->floor;
      level = (next++)->last;
    }
    series.points.push_back({floor.amount, floor.variance});
  }
  return series;
}

}  // namespace heapspy
