#include "probe/jump/pacer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "probe/stub/sampler.h"

namespace heapspy {
namespace {

using stub::Lane;

// In any second, sampling can use the steady rate, all of the credit, and one last wait. These are
// their shares of the budget.
constexpr double steady_share = 0.45;
constexpr double credit_share = 0.30;
constexpr double wait_share = 0.25;
// Rounds aim below the steady rate, so that there is usually credit for a burst.
constexpr double round_share = 0.9;
// Of that, beside a focus. The first seconds' samples are all that a short watch has, so not yet.
constexpr double share_beside_focus = 0.4;
constexpr std::uint64_t first_seconds_us = 3'000'000;
constexpr double share_under_curfew = 0.5;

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

}  // namespace

stub::Settings settings_for(const SamplingPolicy& policy, std::uint64_t ticks_per_microsecond) {
  const auto ticks_in = [&](double seconds) {
    return static_cast<std::uint64_t>(seconds * 1e6 * static_cast<double>(ticks_per_microsecond));
  };
  stub::Settings settings{};
  settings.seed = policy.seed;
  settings.frame_pointer_index = static_cast<std::uint8_t>(
      std::ranges::find(Registers::callee_saved, Registers::frame_pointer) -
      Registers::callee_saved.begin());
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
      start_(now),
      round_start_(now),
      last_shuffle_(now),
      period_start_(now),
      last_advance_(now) {
  stub::store(shared_.curfew.salt, random_() | 1);
}

void Pacer::favour(std::span<const StackId> stacks) {
  favoured_stacks_.assign(stacks.begin(), stacks.end());
  std::erase_if(favoured_contexts_, [&](const auto& entry) {
    if (std::ranges::find(stacks, entry.second) != stacks.end()) return false;
    countdowns_.set_favoured(entry.first, keepers_.contains(entry.first));
    return true;
  });
}

void Pacer::note_sample(std::uint32_t context, StackId stack, bool is_rationed) {
  constexpr std::size_t most_favoured_contexts = 32;
  ++samples_since_shuffle_;
  ++all_samples_;
  keepers_.note_sample(context);
  // The quota counts those that were passed over too.
  samples_in_round_ += is_rationed ? 1U << stub::Positions::ration_bits : 1;
  if (favoured_contexts_.size() >= most_favoured_contexts ||
      std::ranges::find(favoured_stacks_, stack) == favoured_stacks_.end() ||
      !favoured_contexts_.emplace(context, stack).second) {
    return;
  }
  countdowns_.set_favoured(context, true);
}

// How many samples a round can pay for, going by what so many have cost.
double Pacer::supply_per_round(std::uint64_t samples, std::uint64_t charged) const {
  return static_cast<double>(shortest_round_us * settings_.ticks_per_microsecond) * round_share /
         static_cast<double>(settings_.repayment) * static_cast<double>(samples) /
         static_cast<double>(charged + 1);
}

void Pacer::start_afresh(std::uint32_t context) {
  countdowns_.set_level(context, 0);
  countdowns_.clear_samples(context, false);
}

void Pacer::note_silence(std::uint64_t now) {
  // With a sixteenth of the credit left, even cold code is sampled only once in 16 MiB.
  const std::uint64_t deep_debt = settings_.credit - settings_.credit / 16;
  const std::uint64_t since = std::exchange(last_advance_, now);
  if (stub::load(shared_.debt_until) >= now + deep_debt) silent_ticks_ += now - since;
}

void Pacer::advance(std::uint64_t now, bool is_aimed, bool has_curfew) {
  note_silence(now);
  if (relearning_ && (now - last_shuffle_) / settings_.ticks_per_microsecond >= relearning_us) {
    relearning_ = false;
    stub::store(shared_.settings.quota, quota_);
  }
  keepers_.note_pressure(stub::pressure_on(shared_, now));
  if ((now - period_start_) / settings_.ticks_per_microsecond >= Keepers::period_us) {
    period_start_ = now;
    keepers_.end_period(
        supply_per_round(all_samples_, stub::load(shared_.ticks_charged)),
        [&](std::uint32_t context) { return favoured_contexts_.contains(context); });
  }
  const std::uint64_t length_us = (now - round_start_) / settings_.ticks_per_microsecond;
  const std::uint64_t charged = stub::load(shared_.ticks_charged) - charged_before_round_;
  const bool is_paid_for =
      static_cast<double>(charged) * static_cast<double>(settings_.repayment) <=
      static_cast<double>(now - round_start_) * round_share;
  if (length_us < shortest_round_us || (!is_paid_for && length_us < longest_round_us)) return;
  const bool yields =
      is_aimed && (now - start_) / settings_.ticks_per_microsecond >= first_seconds_us;
  end_round(charged, yields ? share_beside_focus : has_curfew ? share_under_curfew : 1);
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

void Pacer::end_round(std::uint64_t charged, double share) {
  std::vector<std::uint32_t> demands;
  hot_contexts_ = 0;
  countdowns_.for_each_context([&](std::uint32_t context) {
    const std::uint32_t count = countdowns_.samples(context);
    const bool is_favoured = countdowns_.is_favoured(context);
    const bool is_hot = countdowns_.level(context) != 0;
    if (count > 0) {
      demands.push_back(is_hot ? unlimited_demand : count);
      countdowns_.clear_samples(context, is_favoured);
    }
    if (!is_hot) return;
    ++hot_contexts_;
    const std::uint32_t quota = stub::quota_of(quota_, is_favoured ? Lane::favoured : 0, 0);
    if (count < quota / 3) countdowns_.shorten_interval(context, count < quota / 16 ? 2 : 1);
  });
  if (samples_in_round_ > 0) {
    // Intervals move in doublings, so a context uses two thirds of its quota on average.
    quota_ = fair_quota(demands, 1.5 * share * supply_per_round(samples_in_round_, charged));
    stub::store(shared_.settings.quota, quota_);
  }
  stub::store(shared_.settings.is_busy, hot_contexts_ > 0);
  samples_in_round_ = 0;
}

void Pacer::shuffle_contexts() {
  // With a small quota for a moment, hot contexts find their intervals in few samples.
  relearning_ = true;
  stub::store(shared_.settings.quota, stub::smallest_quota);
  keepers_.forget_all();
  stub::store(shared_.curfew.salt, random_() | 1);
  countdowns_.for_each_lane([&](Lane& lane, std::uint32_t /*first*/) {
    for (std::uint64_t& countdown : lane.countdowns) {
      if (stub::load(countdown) != 0) stub::store(countdown, 0);
    }
  });
  for (const auto& [context, stack] : favoured_contexts_) countdowns_.clear_samples(context, false);
  favoured_contexts_.clear();
  samples_since_shuffle_ = 0;
}

}  // namespace heapspy
