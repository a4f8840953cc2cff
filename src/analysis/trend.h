#pragma once

#include <optional>

#include "ledger/history.h"

namespace heapspy {

// The fewest blocks that can be called growing, where all of them are recorded.
inline constexpr std::uint64_t fewest_visible_blocks = 8;

struct Growth {
  double bytes_per_second = 0;
  double bytes = 0;  // Over the time that it has been growing.
};

// What is known of the blocks behind a series.
struct SeriesFacts {
  double typical_bytes = 0;  // That one sample stands for.
  Seconds oldest_birth{};
  double allocated_per_second = 0;
};

// Set if the floor rises beyond noise, throughout the series or a good part at its end, and is
// still rising when it ends.
std::optional<Growth> find_growth(const Series& series, const SeriesFacts& facts);

// The same for touched pages, where less than 128 KiB is not worth a finding.
std::optional<Growth> find_page_growth(const Series& touched);

// For a series that still rises well: the level that it tends to, if its pace has fallen evenly and
// beyond chance.
std::optional<double> find_slowdown(const Series& series);

// The level that it tends to, if it has nearly stopped rising.
std::optional<double> find_ceiling(const Series& series);

// True if it is known well enough, and has reached no new height in the last third.
bool has_levelled_off(const Series& series);

// Both are of one watch, and either may have no points.
void add_series(Series& sum, const Series& series);

// The lowest floor in the last quarter.
double recent_floor(const Series& series);

// The least-squares slope of the second half, in bytes a second.
double recent_slope(const Series& series);

}  // namespace heapspy
