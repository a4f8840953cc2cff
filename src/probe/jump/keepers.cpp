#include "probe/jump/keepers.h"

#include <algorithm>
#include <cmath>

#include "probe/stub/sampler.h"

namespace heapspy {

void Keepers::note_birth(const SampleOrigin& origin, Address block, std::uint64_t size,
                         double probability) {
  constexpr std::size_t most_births = 1 << 14;
  constexpr double least_thinning = 64;
  marks_.note_sample(origin);
  if (births_.size() >= most_births) return marks_.note_survivor(origin, elapsed());
  const double interval = static_cast<double>(size + 1) * std::max(least_thinning, 2 / probability);
  births_[block] = {
      origin, period_,
      static_cast<std::uint8_t>(std::min<int>(std::ilogb(interval) + 1, stub::longest_level))};
}

void Keepers::note_free(Address block) {
  const auto found = births_.extract(block);
  if (!found || found.mapped().period + 1 < period_ ||
      found.mapped().origin.context == SampleOrigin::no_context)
    return;
  const Birth& birth = found.mapped();
  if (is_crowded_ && pressure_ > stub::plenty_to_spare / 2 &&
      !countdowns_.is_favoured(birth.origin.context) &&
      countdowns_.level(birth.origin.context) < birth.level_if_transient)
    countdowns_.set_level(birth.origin.context, birth.level_if_transient);
}

// Whether a round cannot give the busy contexts of one lane even the smallest quota.
bool Keepers::has_crowd(double supply) const {
  constexpr std::size_t fewest = 16;
  std::size_t most_hot = 0;
  countdowns_.for_each_lane([&](const stub::Lane& /*lane*/, std::uint32_t first) {
    std::size_t hot = 0;
    for (std::uint32_t context = first; context < first + stub::Lane::contexts; ++context)
      hot += countdowns_.level(context) != 0 ? 1 : 0;
    most_hot = std::max(most_hot, hot);
  });
  return most_hot >= fewest && static_cast<double>(most_hot * stub::smallest_quota) > supply;
}

// Their quota is for each period, however long the round is.
void Keepers::end_period(double supply, absl::FunctionRef<bool(std::uint32_t)> is_favoured_anyway) {
  ++period_;
  for (const auto& [block, birth] : births_) {
    if (birth.period + 2 == period_) marks_.note_survivor(birth.origin, elapsed());
  }
  marks_.renew(elapsed());
  is_crowded_ = is_crowded_ || has_crowd(supply);
  if (!is_crowded_) return;
  absl::flat_hash_set<std::uint32_t> keepers;
  for (const auto& [block, birth] : births_) {
    if (birth.period + 1 < period_ && birth.origin.context != SampleOrigin::no_context)
      keepers.insert(birth.origin.context);
  }
  for (const std::uint32_t context : keepers_) {
    if (!keepers.contains(context)) countdowns_.set_favoured(context, is_favoured_anyway(context));
  }
  for (const std::uint32_t context : keepers) {
    if (!keepers_.contains(context)) {
      countdowns_.set_level(context, 0);
    } else if (countdowns_.samples(context) < stub::smallest_quota / 2) {
      countdowns_.shorten_interval(context, 1);
    }
    countdowns_.clear_samples(context, true);
  }
  keepers_ = std::move(keepers);
  // Under more pressure, samples are thinned, and a few carry all the weight.
  if (pressure_ < 2 * stub::plenty_to_spare) hurry_unknown_contexts(supply / 2);
}

// The first rush lengthens the intervals of contexts that have not had a sample yet. But some never
// have one, as where a collector frees through its allocator's one function. To hurry those for
// ever would take all of the budget, and no round would end.
void Keepers::hurry_unknown_contexts(double room) {
  constexpr std::uint32_t enough_chances = 4 << stub::Positions::ration_bits;
  countdowns_.for_each_context([&](std::uint32_t context) {
    if (countdowns_.level(context) == 0 || countdowns_.is_favoured(context) ||
        known_contexts_.contains(context) || room < 1)
      return;
    if (!hurried_contexts_.insert(context).second &&
        countdowns_.samples(context) >= enough_chances) {
      known_contexts_.insert(context);
      return;
    }
    --room;
    countdowns_.shorten_interval(context, 4);
    countdowns_.clear_samples(context, false);
  });
}

void Keepers::forget_all() {
  for (const std::uint32_t context : keepers_) countdowns_.clear_samples(context, false);
  keepers_.clear();
  known_contexts_.clear();
  hurried_contexts_.clear();
  // Their places and stacks still say where a survivor is from.
  absl::erase_if(births_, [this](const auto& entry) { return entry.second.period + 2 <= period_; });
  for (auto& [block, birth] : births_) birth.origin.context = SampleOrigin::no_context;
  marks_.forget_contexts();
  is_crowded_ = false;
}

}  // namespace heapspy
