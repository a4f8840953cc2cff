#include "probe/jump/pacer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "probe/stub/sampler.h"

namespace heapspy {
namespace {

using stub::Countdown;
using stub::Lane;

// In any second, sampling can use the steady rate, all of the credit, and one last wait. These are
// their shares of the budget.
constexpr double steady_share = 0.45;
constexpr double credit_share = 0.30;
constexpr double wait_share = 0.25;
// Rounds aim below the steady rate, so that there is usually credit for a burst.
constexpr double round_share = 0.9;

constexpr std::uint64_t shortest_round_us = 200'000;
constexpr std::uint64_t longest_round_us = 30'000'000;
constexpr std::uint64_t shortest_shuffle_us = 2'000'000;
constexpr std::uint64_t period_us = 250'000;
constexpr std::uint64_t relearning_us = 5'000;
constexpr std::uint64_t longest_wait_us = 100'000;
constexpr double longest_patient_wait = 30;
constexpr std::uint32_t largest_quota = 4096;
constexpr std::uint32_t unlimited_demand = std::numeric_limits<std::uint32_t>::max();

// The largest quota under which all the demands together fit the supply.
std::uint32_t fair_quota(std::vector<std::uint32_t>& demands, double supply) {
  std::ranges::sort(demands);
  for (std::size_t met = 0; met < demands.size(); ++met) {
    const double each = supply / static_cast<double>(demands.size() - met);
    if (demands[met] > each) {
      supply = each;
      break;
    }
    if (met + 1 < demands.size()) supply -= demands[met];
  }
  return static_cast<std::uint32_t>(
      std::clamp<double>(supply, stub::smallest_quota, largest_quota));
}

// The context draws a fresh gap at its next allocation.
void shorten_interval(std::uint64_t& countdown, std::uint64_t halvings) {
  constexpr std::uint64_t as_good_as_all = 3;
  const std::uint64_t level = stub::load(countdown) & Countdown::level_mask;
  if (level != 0) stub::store(countdown, level > as_good_as_all + halvings ? level - halvings : 0);
}

}  // namespace

stub::Settings settings_for(const SamplingPolicy& policy, std::uint64_t ticks_per_microsecond) {
  const auto ticks_in = [&](double seconds) {
    return static_cast<std::uint64_t>(seconds * 1e6 * static_cast<double>(ticks_per_microsecond));
  };
  stub::Settings settings{};
  settings.seed = policy.seed;
  settings.wants_free_stacks = policy.wants_free_stacks;
  settings.wants_failures = policy.wants_failures;
  settings.ticks_per_microsecond = ticks_per_microsecond;
  settings.longest_wait =
      policy.is_patient ? ticks_in(longest_patient_wait) : longest_wait_us * ticks_per_microsecond;
  settings.longest_wait_for_sample = settings.longest_wait;
  if (policy.interval) {
    settings.mode = *policy.interval == 0 ? stub::Mode::exact : stub::Mode::fixed_interval;
    settings.fixed_interval = *policy.interval;
    settings.waits_for_new_code = policy.is_patient && settings.mode == stub::Mode::exact;
    return settings;
  }
  settings.mode = stub::Mode::budget;
  settings.repayment = static_cast<std::uint64_t>(1 / (policy.max_overhead * steady_share)) + 1;
  settings.credit = ticks_in(credit_share / steady_share);
  settings.longest_wait_for_sample =
      std::min(longest_wait_us * ticks_per_microsecond, ticks_in(policy.max_overhead * wait_share));
  settings.quota = 256;
  return settings;
}

Pacer::Pacer(stub::Shared& shared, const stub::Settings& settings, std::uint64_t now)
    : shared_(shared),
      settings_(settings),
      random_(settings.seed),
      quota_(settings.quota),
      round_start_(now),
      last_shuffle_(now),
      period_start_(now) {}

std::uint16_t& Pacer::samples_of(std::uint32_t context) const {
  return shared_.lanes.at(context / Lane::contexts % shared_.lanes.size())
      .samples.at(context % Lane::contexts);
}

std::uint64_t& Pacer::countdown_of(std::uint32_t context) const {
  return shared_.lanes.at(context / Lane::contexts % shared_.lanes.size())
      .countdowns.at(context % Lane::contexts);
}

void Pacer::set_favoured(std::uint32_t context, bool is_favoured) {
  std::uint16_t& samples = samples_of(context);
  stub::store(samples,
              (stub::load(samples) & ~Lane::favoured) | (is_favoured ? Lane::favoured : 0));
}

template <typename Visit>
void Pacer::for_each_lane(const Visit& visit) {
  for (std::size_t index = 0; index < shared_.lanes.size(); ++index) {
    if (stub::load(shared_.lane_in_use.at(index)) != 0) visit(shared_.lanes.at(index));
  }
}

void Pacer::favour(std::span<const StackId> stacks) {
  favoured_stacks_.assign(stacks.begin(), stacks.end());
  std::erase_if(favoured_contexts_, [&](const auto& entry) {
    if (std::ranges::find(stacks, entry.second) != stacks.end()) return false;
    set_favoured(entry.first, keepers_.contains(entry.first));
    return true;
  });
}

void Pacer::note_sample(std::uint32_t context, StackId stack, bool is_rationed) {
  constexpr std::size_t most_favoured_contexts = 32;
  ++samples_since_shuffle_;
  ++all_samples_;
  sampled_contexts_.insert(context);
  // The quota counts those that were passed over too.
  samples_in_round_ += is_rationed ? 1U << stub::Positions::ration_bits : 1;
  if (favoured_contexts_.size() >= most_favoured_contexts ||
      std::ranges::find(favoured_stacks_, stack) == favoured_stacks_.end() ||
      !favoured_contexts_.emplace(context, stack).second) {
    return;
  }
  set_favoured(context, true);
}

void Pacer::note_birth(std::uint32_t context, Address block, std::uint64_t size,
                       double probability) {
  constexpr std::size_t most_births = 1 << 14;
  constexpr double least_thinning = 64;
  if (births_.size() >= most_births) return;
  const double interval = static_cast<double>(size + 1) * std::max(least_thinning, 2 / probability);
  births_[block] = {
      context, period_,
      static_cast<std::uint8_t>(std::min<int>(std::ilogb(interval) + 1, stub::longest_level))};
}

void Pacer::note_free(Address block) {
  const auto found = births_.extract(block);
  if (!found || found.mapped().period + 1 < period_) return;
  const Birth& birth = found.mapped();
  std::uint64_t& countdown = countdown_of(birth.context);
  if (is_crowded_ && is_pressed_ && (stub::load(samples_of(birth.context)) & Lane::favoured) == 0 &&
      (stub::load(countdown) & Countdown::level_mask) < birth.level_if_transient)
    stub::store(countdown, birth.level_if_transient);
}

// How many samples a round can pay for, going by what so many have cost.
double Pacer::supply_per_round(std::uint64_t samples, std::uint64_t charged) const {
  return static_cast<double>(shortest_round_us * settings_.ticks_per_microsecond) * round_share /
         static_cast<double>(settings_.repayment) * static_cast<double>(samples) /
         static_cast<double>(charged + 1);
}

// Whether a round cannot give the busy contexts of one lane even the smallest quota.
bool Pacer::has_crowd() {
  constexpr std::size_t fewest = 16;
  std::size_t most_hot = 0;
  for_each_lane([&](const Lane& lane) {
    const std::size_t hot = std::ranges::count_if(lane.countdowns, [](const std::uint64_t& each) {
      return (stub::load(each) & Countdown::level_mask) != 0;
    });
    most_hot = std::max(most_hot, hot);
  });
  return most_hot >= fewest &&
         static_cast<double>(most_hot * stub::smallest_quota) >
             supply_per_round(all_samples_, stub::load(shared_.ticks_charged));
}

// Their quota is for each period, however long the round is.
void Pacer::tend_keepers() {
  ++period_;
  is_crowded_ = is_crowded_ || has_crowd();
  if (!is_crowded_) return;
  absl::flat_hash_set<std::uint32_t> keepers;
  for (const auto& [block, birth] : births_) {
    if (birth.period + 1 < period_) keepers.insert(birth.context);
  }
  for (const std::uint32_t context : keepers_) {
    if (!keepers.contains(context)) set_favoured(context, favoured_contexts_.contains(context));
  }
  for (const std::uint32_t context : keepers) {
    const std::uint32_t count = stub::load(samples_of(context)) & ~Lane::favoured;
    if (!keepers_.contains(context)) {
      stub::store(countdown_of(context), 0);
    } else if (count < stub::smallest_quota / 2) {
      shorten_interval(countdown_of(context), 1);
    }
    stub::store(samples_of(context), Lane::favoured);
  }
  keepers_ = std::move(keepers);
}

// The first rush lengthens the intervals of contexts that have not had a sample yet.
void Pacer::hurry_unknown_contexts() {
  double room = supply_per_round(all_samples_, stub::load(shared_.ticks_charged)) / 2;
  for_each_lane([&](Lane& lane) {
    const auto first = static_cast<std::uint32_t>((&lane - shared_.lanes.data()) * Lane::contexts);
    for (std::uint32_t context = first; context < first + Lane::contexts; ++context) {
      if ((stub::load(countdown_of(context)) & Countdown::level_mask) == 0 ||
          (stub::load(samples_of(context)) & Lane::favoured) != 0 ||
          sampled_contexts_.contains(context) || room < 1)
        continue;
      --room;
      shorten_interval(countdown_of(context), 4);
      stub::store(samples_of(context), 0);
    }
  });
}

void Pacer::start_afresh(std::uint32_t context) {
  stub::store(countdown_of(context), 0);
  stub::store(samples_of(context), 0);
}

void Pacer::advance(std::uint64_t now) {
  if (relearning_ && (now - last_shuffle_) / settings_.ticks_per_microsecond >= relearning_us) {
    relearning_ = false;
    stub::store(shared_.settings.quota, quota_);
  }
  is_pressed_ = stub::pressure_on(shared_, now) > stub::plenty_to_spare / 2;
  if ((now - period_start_) / settings_.ticks_per_microsecond >= period_us) {
    period_start_ = now;
    tend_keepers();
    // Under more pressure, samples are thinned, and a few carry all the weight.
    if (is_crowded_ && stub::pressure_on(shared_, now) < 2 * stub::plenty_to_spare)
      hurry_unknown_contexts();
  }
  const std::uint64_t length_us = (now - round_start_) / settings_.ticks_per_microsecond;
  const std::uint64_t charged = stub::load(shared_.ticks_charged) - charged_before_round_;
  const bool is_paid_for =
      static_cast<double>(charged) * static_cast<double>(settings_.repayment) <=
      static_cast<double>(now - round_start_) * round_share;
  if (length_us < shortest_round_us || (!is_paid_for && length_us < longest_round_us)) return;
  end_round(charged);
  round_start_ = now;
  charged_before_round_ += charged;

  // A cold context that shares a countdown with a hot one is sampled as rarely. A new hash ends
  // that, and costs each hot context some twenty samples to find its interval again.
  constexpr std::uint64_t samples_per_hot_context = 100;
  if (hot_contexts_ > 0 && samples_since_shuffle_ >= samples_per_hot_context * hot_contexts_ &&
      (now - last_shuffle_) / settings_.ticks_per_microsecond >= shortest_shuffle_us) {
    shuffle_contexts();
    last_shuffle_ = now;
  }
}

void Pacer::end_round(std::uint64_t charged) {
  std::vector<std::uint32_t> demands;
  hot_contexts_ = 0;
  for_each_lane([&](Lane& lane) {
    for (std::size_t context = 0; context < Lane::contexts; ++context) {
      std::uint64_t& countdown = lane.countdowns[context];
      const std::uint16_t samples = stub::load(lane.samples[context]);
      const std::uint32_t count = samples & ~Lane::favoured;
      const bool is_hot = (stub::load(countdown) & Countdown::level_mask) != 0;
      if (count > 0) {
        demands.push_back(is_hot ? unlimited_demand : count);
        stub::store(lane.samples[context], samples & Lane::favoured);
      }
      if (!is_hot) continue;
      ++hot_contexts_;
      const std::uint32_t quota = stub::quota_of(quota_, samples, 0);
      if (count < quota / 3) shorten_interval(countdown, count < quota / 16 ? 2 : 1);
    }
  });
  if (samples_in_round_ > 0) {
    // Intervals move in doublings, so a context uses two thirds of its quota on average.
    quota_ = fair_quota(demands, 1.5 * supply_per_round(samples_in_round_, charged));
    stub::store(shared_.settings.quota, quota_);
  }
  stub::store(shared_.settings.is_busy, hot_contexts_ > 0);
  samples_in_round_ = 0;
}

void Pacer::shuffle_contexts() {
  // With a small quota for a moment, hot contexts find their intervals in few samples.
  relearning_ = true;
  stub::store(shared_.settings.quota, stub::smallest_quota);
  for_each_lane([&](Lane& lane) {
    stub::store(lane.salt, random_() | 1);
    for (std::uint64_t& countdown : lane.countdowns) {
      if (stub::load(countdown) != 0) stub::store(countdown, 0);
    }
  });
  for (const auto& [context, stack] : favoured_contexts_) stub::store(samples_of(context), 0);
  for (const std::uint32_t context : keepers_) stub::store(samples_of(context), 0);
  favoured_contexts_.clear();
  keepers_.clear();
  sampled_contexts_.clear();
  births_.clear();
  is_crowded_ = false;
  samples_since_shuffle_ = 0;
}

}  // namespace heapspy
