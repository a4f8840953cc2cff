#include "analysis/evidence.h"

#include <algorithm>
#include <map>

#include "analysis/families.h"
#include "analysis/python_sites.h"

namespace heapspy {
namespace {

std::vector<std::uint32_t> first_sites_of_lines(const Observations& observed) {
  std::vector<std::uint32_t> first;
  std::map<std::uint64_t, std::uint32_t> first_with;
  for (const Ledger::Site& site : observed.ledger.sites()) {
    const auto index = static_cast<std::uint32_t>(first.size());
    const auto frames =
        site.collector ? observed.stacks.stack(site.stack).frames : std::vector<CodeLocation>();
    const auto line = std::ranges::find(frames, ModuleId::script, &CodeLocation::module);
    first.push_back(line != frames.end() ? first_with.try_emplace(line->offset, index).first->second
                                         : index);
  }
  return first;
}

}  // namespace

const HeapCensus* census_of(const Observations& observed) {
  return observed.scan && observed.scan->is_complete ? &observed.scan->census : nullptr;
}

bool has_allocated_nothing(const Observations& observed) {
  return observed.config.is_from_start && observed.missed_events() == 0 &&
         !observed.config.interval.value_or(0) &&
         std::ranges::all_of(observed.ledger.sites(), &Ledger::Site::is_mapping);
}

std::vector<Assessment> assess_sites(const Observations& observed, const FillingGrowth& filling) {
  std::vector<Reach> reach;
  if (observed.scan) {
    const std::vector<double> garbage = find_python_garbage(observed);
    for (const SiteFate& fate : observed.scan->sites)
      reach.push_back({fate.checked_bytes, fate.lost_bytes, garbage[reach.size()],
                       fate.counted_bytes_per_second});
  }
  Criteria criteria{
      .now = observed.watched,
      .min_age = observed.config.min_age,
      .has_exited = observed.end == ProcessEnd::exited,
      .is_finished = observed.end == ProcessEnd::exited && observed.config.is_from_start,
      .reach = reach,
      .filling = filling.by_site,
      .first_of_line = first_sites_of_lines(observed),
      .families = find_families(observed),
      .process_keeps_rising = observed.memory.growth(observed.watched).has_value()};
  if (observed.scan && !observed.config.is_forked)
    criteria.lost_groups = observed.scan->lost_groups;
  if (!observed.config.is_from_start)
    criteria.process_growth = observed.memory.bytes_grown(observed.watched);
  // A pool of the user's own grows in blocks of other sizes, and so does a 32-bit heap.
  if (observed.heap_before && observed.scanned_at == observed.watched &&
      !observed.config.has_own_pool && observed.config.word_bytes == 8) {
    criteria.heap_before = &*observed.heap_before;
    criteria.heap_after = census_of(observed);
  }
  return assess(observed.ledger, criteria);
}

}  // namespace heapspy
