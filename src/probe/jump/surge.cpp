#include "probe/jump/surge.h"

#include <algorithm>

#include "probe/stub/gaps.h"

namespace heapspy {

// A few hundred samples tell each line's share of a rise to within a few points.
void Surge::follow(std::optional<std::uint64_t> bytes) {
  constexpr std::uint64_t shortest_interval = 256 << 10;
  constexpr std::uint64_t samples_wanted = 512;
  const int level =
      bytes ? stub::floor_log2(std::max(shortest_interval, *bytes / samples_wanted)) : 0;
  const int before = countdowns_.surge_level();
  if (level == before) return;
  countdowns_.set_surge_level(level);
  if (level > before && before != 0) return;
  context_of_.clear();
  fates_.clear();
  if (level == 0) return;
  countdowns_.for_each_context([&](std::uint32_t context) {
    if (countdowns_.level(context) > level) countdowns_.set_level(context, level);
  });
}

void Surge::note_birth(std::uint32_t context, Address block) {
  constexpr std::size_t most_followed = 1 << 14;
  if (countdowns_.surge_level() == 0 || context_of_.size() >= most_followed) return;
  context_of_[block] = context;
  ++fates_[context].born;
}

void Surge::note_wasted(std::uint32_t context) const {
  if (countdowns_.surge_level() != 0) countdowns_.leave_out_of_surge(context);
}

void Surge::note_free(Address block) {
  constexpr std::uint32_t enough = 6;
  const auto found = context_of_.extract(block);
  if (!found) return;
  Fates& fates = fates_[found.mapped()];
  ++fates.freed;
  if (fates.freed >= enough && fates.freed >= fates.born - fates.born / 8)
    countdowns_.leave_out_of_surge(found.mapped());
}

}  // namespace heapspy
