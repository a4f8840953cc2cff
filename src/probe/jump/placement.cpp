#include "probe/jump/placement.h"

#include <algorithm>
#include <span>

#include "base_arch/registers.h"
#include "probe/jump/fast_path.h"

namespace heapspy {

Placement::Placement(const MemoryMap& map) {
  constexpr Address lowest(1 << 20);
  constexpr std::uint64_t stack_growth = 64 << 20;
  // A page is left free on each side, so that no mapping merges with one of the target's.
  Address previous_end = lowest;
  std::optional<std::size_t> lower_gaps;
  for (const Mapping& mapping : map) {
    if (mapping.path == "[vsyscall]") break;  // It is in the kernel's half.
    const bool below_stack = mapping.path == "[stack]";
    const std::uint64_t margin = below_stack ? stack_growth : page_size;
    if (mapping.range.start > previous_end + page_size + margin) {
      gaps_.push_back({{previous_end + page_size, mapping.range.start - margin}, below_stack});
    }
    if (below_stack) lower_gaps = gaps_.size();
    previous_end = std::max(previous_end, mapping.range.end);
  }
  // The best place is above the libraries, where mmap never looks. Then come the tops of the
  // gaps below, which keeps away from the heap. Only gVisor may have libraries above the stack.
  std::ranges::reverse(std::span(gaps_).first(lower_gaps.value_or(gaps_.size())));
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
