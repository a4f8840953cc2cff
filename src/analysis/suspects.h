#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/evidence.h"

namespace heapspy {

// The sites that have one owner and allocate on one line, whichever stacks and threads they have.
// All the parts of a lost structure count for the line that makes its head.
struct Suspect {
  std::uint32_t owner = 0;
  std::uint64_t line = 0;
  std::vector<std::uint32_t> sites;

  // Their sums.
  Tally live;
  Tally allocated;
  double usable_per_byte = 1;
  // It has a container's one array. That may have replaced one from before the attach, so it says
  // nothing of growth, but this is the line that fills the container.
  bool is_table = false;

  // What the counts by size class make of its growth, in requested bytes. Unless it is measured,
  // that is no more than its samples, and says only how much of those cannot have replaced others.
  std::optional<double> counted_bytes;
  bool is_measured = false;
  double replaceable_bytes = 0;  // Of like sizes, at the attach.

  Bounds bounds() const { return confidence_bounds(live, allocated.interval()); }
};

// After set_lines.
std::vector<Suspect> find_suspects(const Evidence& evidence);

}  // namespace heapspy
