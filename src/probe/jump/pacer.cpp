#include "probe/jump/pacer.h"

#include <algorithm>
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
      last_shuffle_(now) {}

std::uint16_t& Pacer::samples_of(std::uint32_t context) const {
  return shared_.lanes.at(context / Lane::contexts % shared_.lanes.size())
      .samples.at(context % Lane::contexts);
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
    std::uint16_t& samples = samples_of(entry.first);
    stub::store(samples, stub::load(samples) & ~Lane::favoured);
    return true;
  });
}

void Pacer::note_sample(std::uint32_t context, StackId stack, bool is_rationed) {
  constexpr std::size_t most_favoured_contexts = 32;
  ++samples_since_shuffle_;
  // The quota counts those that were passed over too.
  samples_in_round_ += is_rationed ? 1U << stub::Positions::ration_bits : 1;
  if (favoured_contexts_.size() >= most_favoured_contexts ||
      std::ranges::find(favoured_stacks_, stack) == favoured_stacks_.end() ||
      !favoured_contexts_.emplace(context, stack).second) {
    return;
  }
  std::uint16_t& samples = samples_of(context);
  stub::store(samples, stub::load(samples) | Lane::favoured);
}

void Pacer::start_afresh(std::uint32_t context) {
  stub::store(shared_.lanes.at(context / Lane::contexts % shared_.lanes.size())
                  .countdowns.at(context % Lane::contexts),
              0);
  stub::store(samples_of(context), 0);
}

void Pacer::advance(std::uint64_t now) {
  if (relearning_ && (now - last_shuffle_) / settings_.ticks_per_microsecond >= relearning_us) {
    relearning_ = false;
    stub::store(shared_.settings.quota, quota_);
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
    const double ticks_per_round =
        static_cast<double>(shortest_round_us * settings_.ticks_per_microsecond) * round_share /
        static_cast<double>(settings_.repayment);
    const double cost = static_cast<double>(charged + 1) / static_cast<double>(samples_in_round_);
    // Intervals move in doublings, so a context uses two thirds of its quota on average.
    quota_ = fair_quota(demands, 1.5 * ticks_per_round / cost);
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
  favoured_contexts_.clear();
  samples_since_shuffle_ = 0;
}

}  // namespace heapspy
