#pragma once

#include <optional>

#include "ledger/history.h"

namespace heapspy {

struct Growth {
  double bytes_per_second = 0;
  double bytes = 0;  // Over the time that it has been growing.
};

// What is known of the blocks behind a series.
struct Survivors {
  double typical_bytes = 0;  // That one sample stands for.
  Seconds oldest_birth{};
  double allocated_per_second = 0;
};

// Set if the floor rises beyond noise, throughout the series or a good part at its end, and is
// still rising when it ends.
std::optional<Growth> find_growth(const Series& series, const Survivors& survivors);

// The level that it tends to, if it rises ever more slowly.
std::optional<double> find_ceiling(const Series& series);

// True if it is known well enough, and has reached no new height in the last third.
bool has_levelled_off(const Series& series);

// The lowest floor in the last quarter.
double recent_floor(const Series& series);

// The least-squares slope of the second half, in bytes a second.
double recent_slope(const Series& series);

}  // namespace heapspy
