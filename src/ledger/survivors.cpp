#include "ledger/survivors.h"

#include <algorithm>
#include <cmath>

namespace heapspy {
namespace {

constexpr std::uint32_t few_collections = 4;
constexpr std::uint32_t many_collections = 16;

}  // namespace

CollectorSurvivors::CollectorSurvivors(const Ledger& ledger, const Evidence& evidence)
    : ledger_(ledger), evidence_(evidence) {
  if (ledger.collections().empty()) return;
  for (std::uint32_t index = 0; index < ledger.sites().size(); ++index) {
    const Ledger::Site& site = ledger.sites()[index];
    if (!site.collector) continue;
    Line& line = lines_[line_of(index)];
    line.first_seen = std::min(line.first_seen, site.first_seen);
    line.span = std::max(line.span, collections_of(site).horizon - line.first_seen);
    line.collections = std::max(line.collections, collections_of(site).count);
    line.allocated_bytes += site.allocated.bytes;
    line.samples += site.allocated.samples;
    line.live_samples += site.live.samples;
    live_bytes_ += site.live.bytes;
  }
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    const Ledger::Site& site = ledger.sites()[block.site];
    if (!site.collector || block.birth >= collections_of(site).horizon) return;
    Line& line = lines_[line_of(block.site)];
    line.oldest_survivor = std::min(line.oldest_survivor, block.birth);
    const double share = (block.birth - line.first_seen) / line.span;
    line.quarters.at(share > 0 ? static_cast<std::size_t>(std::min(share * 4, 3.0)) : 0)
        .add(block.size, block.weight);
    const double bytes = static_cast<double>(block.size) * block.weight;
    surviving_bytes_[block.site] += bytes;
    all_surviving_bytes_ += bytes;
  });
}

std::uint32_t CollectorSurvivors::line_of(std::uint32_t site) const {
  return site < evidence_.first_of_line.size() ? evidence_.first_of_line[site] : site;
}

Ledger::Collections CollectorSurvivors::collections_of(const Ledger::Site& site) const {
  const auto found = ledger_.collections().find(site.collector);
  if (found == ledger_.collections().end()) return {};
  return {std::min(found->second.horizon, evidence_.now - evidence_.min_age), found->second.count};
}

bool CollectorSurvivors::hides_garbage(const Ledger::Site& site) const {
  const auto [horizon, count] = collections_of(site);
  if (!site.collector || (count == 0 && site.collector_changes >= many_collections &&
                          site.live.bytes > site.allocated.bytes / 2))
    return false;
  return count < many_collections || horizon + evidence_.min_age < evidence_.now * 0.9;
}

// A cache's entries survive a collection or two as well, and meanwhile garbage makes the process
// grow. But where little is garbage, each further collection waits for the heap to double.
bool CollectorSurvivors::are_enough(std::uint64_t collections) const {
  return collections >= few_collections || all_surviving_bytes_ >= live_bytes_ / 4;
}

bool CollectorSurvivors::can_judge(const Ledger::Site& site) const {
  const auto [horizon, count] = collections_of(site);
  return !hides_garbage(site) || (horizon >= evidence_.now / 4 && are_enough(count));
}

// A collector keeps its heap at twice what is live. And until it has run a few times, garbage alone
// may take the process to a new height.
double CollectorSurvivors::growth_factor(const Ledger::Site& site) const {
  if (!site.collector) return 1;
  return collections_of(site).count < few_collections ? 4 : 2;
}

// Sampling starts with every block, so a leak that keeps a good share has some of its very first.
bool CollectorSurvivors::drops_its_oldest(const Line& line, double surviving_bytes) const {
  const double made = line.allocated_bytes * (line.span / (evidence_.now - line.first_seen));
  return surviving_bytes >= made / 4 && line.samples >= line.live_samples + 4 &&
         line.oldest_survivor - line.first_seen > line.span / 16;
}

// A cache's survivors are its latest blocks. A leak's are from every quarter.
bool CollectorSurvivors::leaks(const Line& line) const {
  constexpr Seconds shortest{0.5};
  if (line.span < std::max(shortest, evidence_.now / 5) || !are_enough(line.collections))
    return false;
  const auto& quarters = line.quarters;
  Tally all;
  for (const Tally& born : quarters) {
    all.bytes += born.bytes;
    all.variance += born.variance;
    all.samples += born.samples;
  }
  if (drops_its_oldest(line, all.bytes)) return false;
  const auto empty_quarters = std::ranges::count(quarters, 0U, &Tally::samples);
  // If the heap is known to have grown, survivors from early and from late say where. The budget
  // can leave a busy line without samples for seconds, so it is also enough that some have outlived
  // many collections.
  constexpr double noticeable = 1 << 20;
  const bool is_spread = quarters[0].samples + quarters[1].samples > 0 &&
                         quarters[2].samples + quarters[3].samples > 0;
  const bool is_lasting = line.collections >= many_collections && all.samples >= 2 &&
                          line.oldest_survivor <= evidence_.now * 0.75;
  if (evidence_.process_growth >= std::max(noticeable, all.bytes / 2) &&
      all.bytes >= evidence_.process_growth / 64 && (is_spread || is_lasting))
    return true;

  constexpr std::uint64_t fewest_samples = 8;
  const double chance = std::sqrt(all.variance);
  const double early = quarters[0].bytes + quarters[1].bytes;
  // An even leak has 1/2 in the first half and 1/4 in the last quarter; 1/3 and 1/8 leave slack.
  const bool is_even = early >= all.bytes / 3 - chance / 4 &&
                       quarters[3].bytes >= all.bytes / 8 - chance / 3 && empty_quarters == 0;
  // Where next to nothing is freed, a few heavy samples cannot make it uneven.
  const bool keeps_all = line.live_samples >= line.samples - line.samples / 20 &&
                         quarters[3].samples > 0 && empty_quarters <= 1;
  return (is_even || keeps_all) && all.samples >= fewest_samples;
}

std::optional<Growth> CollectorSurvivors::growth_of(std::uint32_t site) const {
  const auto bytes = surviving_bytes_.find(site);
  if (bytes == surviving_bytes_.end()) return std::nullopt;
  const Line& line = lines_.at(line_of(site));
  if (!leaks(line)) return std::nullopt;
  // At that rate it has gone on growing since the last collection, and the process should show it.
  const double rate = bytes->second / line.span.count();
  return Growth{rate, rate * (evidence_.now - line.first_seen).count()};
}

}  // namespace heapspy
