#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/scan_result.h"
#include "base/verdict.h"
#include "ledger/ledger.h"
#include "ledger/trend.h"

namespace heapspy {

// What a scan found of one site's live bytes.
struct Reach {
  double checked_bytes = 0;
  double lost_bytes = 0;
  double garbage_bytes = 0;  // The program is done with them, and they are going to be reused.
  double counted_bytes_per_second = 0;  // Before they were freed at exit, if it is not 0.
};

// Sites with one cause, by their indices.
struct Family {
  std::vector<std::uint32_t> members;
  std::vector<std::uint32_t> tables;  // Each has the one block in which a container lists entries.
  bool is_one_container = false;      // So if one member grows, all that keep their blocks do.
};

struct Criteria {
  Seconds now{};
  Seconds min_age{};  // Younger blocks are not suspects.
  bool has_exited = false;
  bool is_finished = false;      // Seen from start to end. One lost block of many then counts.
  std::span<const Reach> reach;  // By site. Empty without a scan.
  std::map<std::uint32_t, Growth> filling;   // By site: of the touched pages in its large blocks.
  std::vector<std::uint32_t> first_of_line;  // See CollectorSurvivors.
  std::vector<Family> families;

  // These tell growth from the replacing of blocks that are older than the watch.
  std::optional<double> process_growth;
  const HeapCensus* heap_before = nullptr;
  const HeapCensus* heap_after = nullptr;

  // With the counts, these show a leak that is too rare for the samples.
  std::span<const LostGroup> lost_groups;
  bool process_keeps_rising = false;
};

struct Assessment {
  const Ledger::Site* site = nullptr;
  Verdict verdict = Verdict::undecided;
  Bounds live_bounds;
  double suspect_bytes = 0;
  double growth_bytes_per_second = 0;
  double grown_bytes = 0;
  bool is_filling = false;              // Those two are of the touched pages in a few large blocks.
  std::optional<double> counted_bytes;  // Its live bytes, where the scan knows them better.
  std::optional<double> ceiling;  // The level that they tend to, if they rise ever more slowly.
  Seconds oldest_age{};
  Seconds mean_age{};  // Weighted by bytes.
  // It grows and the heap does not, as when a full cache replaces entries from before the watch.
  bool may_replace_older_blocks = false;
  bool awaits_collection = false;         // Its live blocks may all be garbage.
  bool is_garbage = false;                // The scan has shown that most of them are.
  std::optional<Seconds> time_to_decide;  // About how long a watch would settle it.
};

// One for each site.
std::vector<Assessment> assess(const Ledger& ledger, const Criteria& criteria);

// About the slowest steady leak that would have been called growing in the most thinly sampled
// code, in bytes a second. 0 if everything was recorded.
double smallest_visible_leak(const Ledger& ledger, Seconds watched, double fixed_interval);

// The fewest blocks that can be called growing, where all of them are recorded.
inline constexpr int fewest_visible_blocks = 8;

}  // namespace heapspy
