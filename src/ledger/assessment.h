#pragma once

#include <optional>
#include <vector>

#include "base/verdict.h"
#include "ledger/ledger.h"
#include "ledger/trend.h"

namespace heapspy {

struct Criteria {
  Seconds now{};
  Seconds min_age{};  // Younger blocks are not suspects.
  // How much the whole process has grown during the watch, if that is known.
  std::optional<double> process_growth;
};

struct Assessment {
  const Ledger::Site* site = nullptr;
  Verdict verdict = Verdict::undecided;
  Bounds live_bounds;
  double suspect_bytes = 0;
  double growth_bytes_per_second = 0;
  Seconds oldest_age{};
  Seconds mean_age{};  // Weighted by bytes.
  // It grows and the process does not, as when a full cache replaces entries from before the watch.
  bool may_replace_older_blocks = false;
};

// One for each site.
std::vector<Assessment> assess(const Ledger& ledger, const Criteria& criteria);

// About the slowest steady leak that would have been called growing in the most thinly sampled
// code, in bytes a second. 0 if everything was recorded.
double smallest_visible_leak(const Ledger& ledger, Seconds watched, double fixed_interval);

// The fewest blocks that can be called growing, where all of them are recorded.
inline constexpr int fewest_visible_blocks = 8;

}  // namespace heapspy
