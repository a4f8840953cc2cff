#include "probe/jump/placement.h"

#include <algorithm>

#include "base_arch/registers.h"
#include "probe/jump/fast_path.h"

namespace heapspy {

Placement::Placement(const MemoryMap& map) {
  constexpr Address lowest(1 << 20);
  constexpr std::uint64_t stack_growth = 64 << 20;
  // A page is left free on each side, so that no mapping merges with one of the target's.
  Address previous_end = lowest;
  for (const Mapping& mapping : map) {
    const bool below_stack = mapping.path == "[stack]";
    const std::uint64_t margin = below_stack ? stack_growth : page_size;
    if (mapping.range.start > previous_end + page_size + margin) {
      gaps_.push_back({{previous_end + page_size, mapping.range.start - margin}, below_stack});
    }
    if (below_stack) break;
    previous_end = std::max(previous_end, mapping.range.end);
  }
  // The best place is above the libraries, where mmap never looks. Then come the tops of the
  // gaps below, which keeps away from the heap.
  std::ranges::reverse(gaps_);
}

std::optional<Address> Placement::take(std::uint64_t size, std::optional<AddressRange> near) {
  for (Gap& gap : gaps_) {
    if (gap.range.size() < size) continue;
    const Address start = gap.from_bottom ? gap.range.start : gap.range.end - size;
    if (near &&
        !(is_within_reach(near->start, start + size) && is_within_reach(near->end, start))) {
      continue;
    }
    if (gap.from_bottom) {
      gap.range.start = start + size;
    } else {
      gap.range.end = start;
    }
    return start;
  }
  return std::nullopt;
}

}  // namespace heapspy
