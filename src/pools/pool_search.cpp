#include "pools/pool_search.h"

#include <algorithm>
#include <utility>

#include "base/range_set.h"
#include "pools/pool_functions.h"
#include "pools/slot_size.h"

namespace heapspy {
namespace {

constexpr std::uint64_t smallest_block = 16 << 10;
// Of one site: at one look, in all, and until one of them has had slots.
constexpr std::size_t most_waiting = 4;
constexpr std::size_t most_seen = 32;
constexpr std::size_t most_without_slots = 6;
constexpr std::size_t most_at_one_look = 16;
constexpr std::size_t most_pools = 16;

}  // namespace

void PoolSearch::note(const Allocated& sample) {
  if (sample.size < smallest_block || sample.collector || observed_.config.has_own_pool) return;
  std::vector<AddressRange>& waiting = sites_[sample.stack].waiting;
  if (waiting.size() == most_waiting) waiting.erase(waiting.begin());
  waiting.push_back({sample.address, sample.address + sample.size});
}

void PoolSearch::look() {
  const Ledger& ledger = observed_.ledger;
  std::size_t looked_at = 0;
  for (auto& [stack, site] : sites_) {
    if (looked_at >= most_at_one_look) return;
    for (const AddressRange range : std::exchange(site.waiting, {})) {
      auto block = ledger.heap_block_at(range.start);
      if (!block) block = ledger.mappings().find(range.start);
      if (!block || block->site != ledger.site_of(stack) || block->size < range.size() ||
          site.seen.size() >= (site.blocks_by_slot_size.empty() ? most_without_slots : most_seen))
        continue;
      ++looked_at;
      site.seen.push_back(range);
      if (const auto size = find_slot_size(target_.process, range, RangeSet(site.seen)))
        note_slot_size(stack, site, *size);
    }
  }
}

void PoolSearch::note_slot_size(StackId stack, Site& site, std::uint64_t size) {
  if (!observed_.pools.contains(stack) && observed_.pools.size() >= most_pools) return;
  Pool& pool = observed_.pools[stack];
  if (++site.blocks_by_slot_size[size] == 1) pool.slot_sizes.push_back(size);
  std::ranges::stable_sort(pool.slot_sizes, std::greater(),
                           [&](std::uint64_t each) { return site.blocks_by_slot_size[each]; });
}

void PoolSearch::find_functions() {
  constexpr std::size_t most_calls = 6;
  const Ledger& ledger = observed_.ledger;
  for (auto& [stack, pool] : observed_.pools) {
    if (ledger.sites()[ledger.site_of(stack).value()].live.samples == 0) continue;
    find_pool_functions(target_, debug_files_,
                        target_.modules.calls_of(observed_.stacks, stack, most_calls), pool);
  }
}

}  // namespace heapspy
