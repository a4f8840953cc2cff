#include "ledger/survivors.h"

#include <algorithm>
#include <cmath>

namespace heapspy {

CollectorSurvivors::CollectorSurvivors(const Ledger& ledger, Seconds now, Seconds min_age)
    : ledger_(ledger), now_(now), min_age_(min_age) {
  if (ledger.collections().empty()) return;
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    const Ledger::Site& site = ledger.sites()[block.site];
    const Seconds span = collections_of(site).horizon - site.first_seen;
    const double share = std::max(block.birth - site.first_seen, Seconds::zero()) / span;
    if (span > Seconds::zero() && share < 1)
      by_birth_[block.site]
          .at(static_cast<std::size_t>(share * periods))
          .add(block.size, block.weight);
  });
}

Ledger::Collections CollectorSurvivors::collections_of(const Ledger::Site& site) const {
  const auto found = ledger_.collections().find(site.collector);
  if (found == ledger_.collections().end()) return {};
  return {std::min(found->second.horizon, now_ - min_age_), found->second.count};
}

bool CollectorSurvivors::hides_garbage(const Ledger::Site& site) const {
  constexpr std::uint32_t many = 16;
  const auto [horizon, count] = collections_of(site);
  if (!site.collector ||
      (count == 0 && site.collector_changes >= many && site.live.bytes > site.allocated.bytes / 2))
    return false;
  return count < many || horizon + min_age_ < now_ * 0.9;
}

bool CollectorSurvivors::can_judge(const Ledger::Site& site) const {
  return !hides_garbage(site) || collections_of(site).horizon >= now_ / 4;
}

std::optional<Growth> CollectorSurvivors::growth_of(std::uint32_t site) const {
  const auto births = by_birth_.find(site);
  const Ledger::Site& facts = ledger_.sites()[site];
  if (births == by_birth_.end()) return std::nullopt;
  const Seconds span = collections_of(facts).horizon - facts.first_seen;
  constexpr Seconds shortest{0.5};
  if (span < std::max(shortest, now_ / 5)) return std::nullopt;

  // A cache's survivors are its latest blocks. A leak's are from every quarter.
  std::array<Tally, 4> quarters;
  Tally all;
  for (std::size_t period = 0; period < periods; ++period) {
    const Tally& born = births->second.at(period);
    for (Tally* sum : {&quarters.at(period * quarters.size() / periods), &all}) {
      sum->bytes += born.bytes;
      sum->variance += born.variance;
      sum->samples += born.samples;
    }
  }
  constexpr std::uint64_t fewest_samples = 8;
  const double chance = std::sqrt(all.variance);
  const double early = quarters[0].bytes + quarters[1].bytes;
  // An even leak has 1/2 in the first half and 1/4 in the last quarter; 1/3 and 1/8 leave slack.
  const bool is_even = early >= all.bytes / 3 - chance / 4 &&
                       quarters[3].bytes >= all.bytes / 8 - chance / 3 &&
                       std::ranges::count(quarters, 0U, &Tally::samples) == 0;
  // Where next to nothing is freed, a few heavy samples cannot make it uneven.
  const bool keeps_all =
      facts.live.samples >= facts.allocated.samples - facts.allocated.samples / 20 &&
      quarters[3].samples > 0 && std::ranges::count(quarters, 0U, &Tally::samples) <= 1;
  if ((!is_even && !keeps_all) || all.samples < fewest_samples) return std::nullopt;
  return Growth{all.bytes / span.count(), all.bytes};
}

}  // namespace heapspy
