#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/suspects.h"
#include "analysis/trend.h"

namespace heapspy {

// What the evidence says of one or more suspects with one owner, whatever kind of memory it is.
// Sizes are requested bytes or, for large blocks, touched ones.
struct Measurement {
  enum class Curve : std::uint8_t {
    floors,       // Of the live bytes, by samples.
    before_exit,  // The same, until the program freed them as it ended.
    survivors,    // Of a script's collections.
    pages,        // That have been touched in a few large blocks.
    process,      // Samples cannot tell, and the owner's count is most of the process's growth.
  };
  enum class Count : std::uint8_t {
    none,
    process,  // The size of the process, which sets only a rough limit.
    classes,  // A limit, from the size classes.
    exact,    // The owner's own size, or that of classes in which it is alone.
  };

  OwnerKind kind = OwnerKind::line;
  Curve curve = Curve::floors;
  std::optional<Growth> rise;     // Set if that curve keeps rising.
  std::optional<double> ceiling;  // Set if it rises ever more slowly.
  double recent_slope = 0;
  bool has_levelled_off = false;
  bool is_freed_again = false;
  bool awaits_collection = false;

  Count count = Count::none;
  double sampled_bytes = 0;   // New and live. Of a lost owner, those that are lost.
  double counted_bytes = 0;   // Its net growth.
  bool is_replacing = false;  // By the count, most of its new blocks took the place of older ones.
  bool is_count_level =
      false;       // The owner's size has changed by no more than its turnover explains.
  Seconds span{};  // Over which it has grown.
  double replaceable_bytes = 0;
  double usable_per_byte = 1;

  // Each site's share of the growth. They add up to 1, or are all 0.
  std::vector<std::pair<std::uint32_t, double>> shares;
};

// In usable bytes.
struct OtherGrowth {
  std::optional<double> owner_bytes;  // The owner's counted growth that is left for the suspects.
  // What the owners whose own samples rise have grown by. Until that is known, the size of the
  // process says nothing for any other.
  std::optional<double> explained_bytes;
  bool has_rising_line =
      false;  // One of the suspects grows by itself, so a noisy sum hides nothing.
};

Measurement measure(const Evidence& evidence, std::span<const Suspect* const> suspects,
                    const OtherGrowth& other);

}  // namespace heapspy
