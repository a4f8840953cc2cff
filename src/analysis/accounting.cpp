#include "analysis/accounting.h"

#include <algorithm>

namespace heapspy {

Report::Resident describe_resident(const MemoryState& state) {
  Report::Resident resident{.anonymous_bytes = state.split.anonymous,
                            .stack_bytes = state.split.stacks,
                            .file_bytes = state.split.files,
                            .shared_bytes = state.split.shared};
  if (state.heap == nullptr) return resident;
  const std::uint64_t heap = std::min(state.heap->resident_bytes, state.split.anonymous);
  resident.allocator_free_bytes = std::min(state.heap->resident_free_bytes, heap);
  resident.heap_bytes = heap - *resident.allocator_free_bytes;
  resident.anonymous_bytes -= heap;
  return resident;
}

Report::Growth account_for_growth(const MemoryState& before, const MemoryState& after,
                                  std::span<const Report::Site> sites) {
  const auto change = [](std::uint64_t from, std::uint64_t to) {
    return static_cast<double>(to) - static_cast<double>(from);
  };
  double blocks = 0;
  double mappings = 0;
  for (const Report::Site& site : sites) {
    constexpr std::uint64_t usual_overhead = 16;
    if (site.resident_bytes) {
      mappings += static_cast<double>(*site.resident_bytes);
    } else if (site.touched_bytes) {
      blocks += static_cast<double>(*site.touched_bytes + site.live_bytes_high - site.live_bytes);
    } else {
      blocks += static_cast<double>(site.live_bytes_high + site.live_blocks * usual_overhead);
    }
  }
  Report::Growth growth{.file_bytes = change(before.split.files, after.split.files),
                        .stack_bytes = change(before.split.stacks, after.split.stacks),
                        .shared_bytes = change(before.split.shared, after.split.shared)};
  double rest = change(before.split.anonymous, after.split.anonymous);
  // Blocks that replace older ones, or are never touched, account for no growth.
  if (before.heap != nullptr && after.heap != nullptr) {
    const Report::Resident from = describe_resident(before);
    const Report::Resident to = describe_resident(after);
    growth.allocator_free_bytes = change(*from.allocator_free_bytes, *to.allocator_free_bytes);
    growth.site_bytes = std::min(change(*from.heap_bytes, *to.heap_bytes), blocks);
    growth.mapping_bytes =
        std::clamp(change(from.anonymous_bytes, to.anonymous_bytes), 0.0, mappings);
    rest -= *growth.allocator_free_bytes;
  } else {
    growth.mapping_bytes = std::clamp(rest, 0.0, mappings);
    growth.site_bytes = std::clamp(rest - growth.mapping_bytes, 0.0, blocks);
  }
  growth.unexplained_bytes = rest - growth.site_bytes - growth.mapping_bytes;
  return growth;
}

}  // namespace heapspy
