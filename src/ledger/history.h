#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.h"

namespace heapspy {

// The lowest that an amount fell in each of some equal periods from the start of the watch.
// Floors ignore short-lived blocks, however large.
struct Series {
  struct Point {
    double floor = 0;
    double variance = 0;
  };

  Seconds period{};
  std::vector<Point> points;
};

// An amount over time, in at most 64 periods, which double in length as the watch goes on. Only
// periods in which it changed take any memory.
class History {
 public:
  // Times must not go backwards.
  void record(Seconds time, double amount, double variance);

  // The periods that had ended by `now`.
  Series series(Seconds now) const;
  // The floor of the latest period in which anything happened.
  double recent_floor() const { return open_.floor.amount; }

  // All that it knows, for a copy elsewhere.
  struct Level {
    float amount = 0;
    float variance = 0;
  };
  struct Period {
    std::uint32_t index = 0;
    Level floor;
    Level last;
  };
  struct State {
    std::vector<Period> closed;
    Period open;
    std::uint8_t doublings = 0;
  };
  State state() const { return {closed_, open_, doublings_}; }
  // Empty unless a history could have that state.
  static std::optional<History> restored(State state);

 private:
  void advance_to(Seconds time);

  std::vector<Period> closed_;
  Period open_;
  std::uint8_t doublings_ = 0;
};

}  // namespace heapspy
