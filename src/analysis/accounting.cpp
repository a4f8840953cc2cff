#include "analysis/accounting.h"

#include <algorithm>
#include <span>

#include "analysis/rounding.h"

namespace heapspy {
namespace {

double change(std::uint64_t from, std::uint64_t to) {
  return static_cast<double>(to) - static_cast<double>(from);
}

std::uint64_t all_anonymous(const Report::Resident& resident) {
  return resident.anonymous_bytes + resident.heap_bytes.value_or(0) +
         resident.allocator_free_bytes.value_or(0);
}

Report::Growth split_growth(const Report::Resident& from, const Report::Resident& to,
                            std::span<const Report::Site> sites) {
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
  Report::Growth growth{
      .file_bytes = change(from.file_bytes, to.file_bytes),
      .stack_bytes = change(from.stack_bytes, to.stack_bytes),
      .shared_bytes = change(from.shared_bytes.value_or(0), to.shared_bytes.value_or(0))};
  double rest = change(all_anonymous(from), all_anonymous(to));
  // Blocks that replace older ones, or are never touched, account for no growth.
  if (from.heap_bytes && to.heap_bytes) {
    growth.allocator_free_bytes =
        change(from.allocator_free_bytes.value_or(0), to.allocator_free_bytes.value_or(0));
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

}  // namespace

Report::Resident describe_resident(const ResidentSplit& split, const HeapCensus* heap) {
  Report::Resident resident{.anonymous_bytes = split.anonymous,
                            .stack_bytes = split.stacks,
                            .file_bytes = split.files,
                            .shared_bytes = split.shared};
  if (heap == nullptr) return resident;
  const std::uint64_t bytes = std::min(heap->resident_bytes, split.anonymous);
  resident.allocator_free_bytes = std::min(heap->resident_free_bytes, bytes);
  resident.heap_bytes = bytes - *resident.allocator_free_bytes;
  resident.anonymous_bytes -= bytes;
  return resident;
}

std::optional<Report::Copying> describe_copying(const Observations& observed) {
  // A new worker's first requests write to about this much of its stacks, globals and free lists.
  constexpr std::uint64_t noticeable = 1 << 20;
  const PageCopies& copies = observed.copies;
  if (copies.bytes < std::max(noticeable, observed.memory.last.resident / 1000))
    return std::nullopt;
  Report::Copying copying{.still_shared_bytes = copies.still_shared,
                          .contents = observed.holdings.copied};
  const Series series =
      History::restored(copies.history).value_or(History()).series(observed.watched);
  if (const auto growth = find_page_growth(series))
    copying.bytes_per_second = rounded(growth->bytes_per_second, 10);
  return copying;
}

void account_for_process(Report& report, const std::optional<Report::Resident>& before,
                         std::optional<std::uint64_t> room, std::optional<Growth> rise) {
  Report::Process& process = report.processes.front();
  if (!process.memory) return;
  Report::Memory& memory = *process.memory;
  if (before && memory.resident) {
    const auto copied = memory.growth ? memory.growth->copied_bytes : std::nullopt;
    memory.growth = split_growth(*before, *memory.resident, report.sites);
    memory.growth->copied_bytes = copied;
  }
  double rate = 0;
  for (const Report::Site& site : report.sites)
    rate += is_leak(site.verdict) ? site.resident_growth() : 0;
  // Less than this is stacks and free lists being touched for the first time.
  if (rise && rise->bytes >= 1 << 20) {
    rate = rise->bytes_per_second;
    memory.growth_bytes_per_second = rounded(rate, 10);
  }
  if (room && rate > 0 && process.end == WatchEnd::detached)
    memory.seconds_to_limit = rounded(static_cast<double>(*room) / rate, 1);
}

}  // namespace heapspy
