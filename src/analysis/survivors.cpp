#include "analysis/survivors.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace heapspy {
namespace {

constexpr std::uint64_t many_collections = 16;

// Some sites together.
struct Sum : Evidence::Survivors {
  Seconds first_seen = Seconds::max();
  Tally allocated;
  std::uint64_t live_samples = 0;
};

// A cache's survivors are its latest blocks. A leak's are from every quarter of its life.
bool are_from_all_times(const Sum& sum, const Evidence& evidence) {
  const Seconds span = sum.horizon - sum.first_seen;
  const auto [bytes, variance] = sum.by_birth.points.back();
  // Sampling starts with every block, so a leak that keeps a good share has some of its very first.
  const double made = sum.allocated.bytes * (span / (evidence.now - sum.first_seen));
  if (bytes >= made / 4 && sum.allocated.samples >= sum.live_samples + 4 &&
      sum.oldest_birth - sum.first_seen > span / 16)
    return false;
  std::array<double, 4> quarters{};
  double before = 0;
  for (std::size_t index = 0; index < sum.by_birth.points.size(); ++index) {
    const double share = (sum.by_birth.period * index - sum.first_seen) / span;
    const double until_now = sum.by_birth.points[index].floor;
    quarters.at(static_cast<std::size_t>(std::clamp(share * 4, 0.0, 3.0))) +=
        until_now - std::exchange(before, until_now);
  }
  // If the heap is known to have grown, survivors from early and from late say where. The budget
  // can leave a busy line without samples for seconds, so it is also enough that some have outlived
  // many collections.
  const double early = quarters[0] + quarters[1];
  const double grown = evidence.process_growth.value_or(0);
  const bool is_lasting = sum.collections >= many_collections && sum.samples >= 2 &&
                          sum.oldest_birth <= evidence.now * 0.75;
  if (grown >= std::max<double>(1 << 20, bytes / 2) && bytes >= grown / 64 &&
      ((early > 0 && quarters[2] + quarters[3] > 0) || is_lasting))
    return true;
  // An even leak has 1/2 in the first half and 1/4 in the last quarter; 1/3 and 1/8 leave slack.
  const double chance = std::sqrt(variance);
  const auto empty = std::ranges::count(quarters, 0.0);
  const bool is_even =
      early >= bytes / 3 - chance / 4 && quarters[3] >= bytes / 8 - chance / 3 && empty == 0;
  // Where next to nothing is freed, a few heavy samples cannot make it uneven.
  const bool keeps_all = sum.live_samples >= sum.allocated.samples - sum.allocated.samples / 20 &&
                         quarters[3] > 0 && empty <= 1;
  return (is_even || keeps_all) && sum.samples >= fewest_visible_blocks;
}

}  // namespace

void add_survivors(const Ledger& ledger, Evidence& evidence) {
  const Seconds now = evidence.now;
  double live = 0;
  for (std::size_t index = 0; index < ledger.sites().size(); ++index) {
    const Ledger::Site& facts = ledger.sites()[index];
    if (!facts.collector) continue;
    const auto found = ledger.collections().find(facts.collector);
    const auto [horizon, count] =
        found != ledger.collections().end() ? found->second : Ledger::Collections();
    // With ever new collectors, it is they that pile up.
    const bool has_many = count == 0 && facts.collector_changes >= many_collections &&
                          facts.live.bytes > facts.allocated.bytes / 2;
    evidence.sites[index].survivors = {
        .oldest_birth = now,
        .horizon = std::min(horizon, now - evidence.min_age),
        .collections = count,
        .hides_garbage = !has_many && (count < many_collections || horizon < now * 0.9)};
    live += facts.live.bytes;
  }
  constexpr std::size_t periods = 64;
  double surviving = 0;
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    auto& survivors = evidence.sites[block.site].survivors;
    if (!survivors || block.birth >= survivors->horizon) return;
    Tally one;
    one.add(block.size, block.weight);
    survivors->by_birth.period = now / periods;
    survivors->by_birth.points.resize(periods);
    const auto born = static_cast<std::size_t>(std::clamp(block.birth / now, 0.0, 0.99) * periods);
    for (Series::Point& point : std::span(survivors->by_birth.points).subspan(born))
      point = {point.floor + one.bytes, point.variance + one.variance};
    ++survivors->samples;
    survivors->oldest_birth = std::min(survivors->oldest_birth, block.birth);
    surviving += one.bytes;
  });
  // A cache's entries survive a collection or two as well, and meanwhile garbage makes the process
  // grow. But where little is garbage, each further collection waits for the heap to double.
  for (Evidence::Site& site : evidence.sites) {
    if (site.survivors)
      site.survivors->are_collections_enough =
          site.survivors->collections >= few_collections || surviving >= live / 4;
  }
}

std::optional<Growth> find_survivor_growth(const Evidence& evidence,
                                           std::span<const std::uint32_t> sites) {
  Sum sum{{.oldest_birth = evidence.now}};
  for (const std::uint32_t index : sites) {
    const Evidence::Site& site = evidence.sites[index];
    if (!site.survivors) continue;
    add_series(sum.by_birth, site.survivors->by_birth);
    sum.samples += site.survivors->samples;
    sum.oldest_birth = std::min(sum.oldest_birth, site.survivors->oldest_birth);
    sum.horizon = std::max(sum.horizon, site.survivors->horizon);
    sum.collections = std::max(sum.collections, site.survivors->collections);
    sum.are_collections_enough |= site.survivors->are_collections_enough;
    sum.first_seen = std::min(sum.first_seen, site.first_seen);
    sum.allocated += site.allocated;
    sum.live_samples += site.live.samples;
  }
  const Seconds span = sum.horizon - sum.first_seen;
  if (sum.samples == 0 || span < std::max(Seconds(0.5), evidence.now / 5) ||
      !sum.are_collections_enough || !are_from_all_times(sum, evidence))
    return std::nullopt;
  // At that rate it has gone on growing since the last collection.
  const double rate = sum.by_birth.points.back().floor / span.count();
  return Growth{rate, rate * (evidence.now - sum.first_seen).count()};
}

}  // namespace heapspy
