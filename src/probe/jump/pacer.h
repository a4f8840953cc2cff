#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "base/ids.h"
#include "probe/jump/keepers.h"
#include "probe/jump/surge.h"
#include "probe/probe.h"

namespace heapspy {

// How the stub is to sample, before anything is known about the target's stacks.
stub::Settings settings_for(const SamplingPolicy& policy, std::uint64_t ticks_per_microsecond);

// Shares the budget out among calling contexts, in rounds. The stub lengthens the interval of a
// context that passes its quota. At the end of a round this shortens those that fell well short,
// and sets the next quota. A round lasts until it has been paid for.
class Pacer {
 public:
  Pacer(stub::Shared& shared, const stub::Settings& settings, std::uint64_t now);

  void favour(std::span<const StackId> stacks);
  void note_sample(std::uint32_t context, StackId stack, bool is_rationed = false);
  Keepers& keepers() { return keepers_; }
  Surge& surge() { return surge_; }
  void start_afresh(std::uint32_t context);
  // `now` is in ticks. While a focus `is_aimed`, it is left most of the budget.
  // Under a curfew the budget is spent already, and samples get less too.
  void advance(std::uint64_t now, bool is_aimed, bool has_curfew = false);
  // For how many ticks the debt has been so deep that hardly anything could be sampled.
  std::uint64_t silent_ticks() const { return silent_ticks_; }

 private:
  void note_silence(std::uint64_t now);
  void end_round(std::uint64_t charged, double share);
  void shuffle_contexts();
  double supply_per_round(std::uint64_t samples, std::uint64_t charged) const;

  stub::Shared& shared_;
  const stub::Settings settings_;
  Countdowns countdowns_{shared_};
  CurfewMarks marks_{shared_};
  Keepers keepers_{countdowns_, marks_};
  Surge surge_{countdowns_};
  std::mt19937_64 random_;
  std::uint32_t quota_;
  const std::uint64_t start_;
  std::uint64_t round_start_;
  std::uint64_t charged_before_round_ = 0;
  std::uint64_t samples_in_round_ = 0;
  std::uint64_t last_shuffle_;
  std::uint64_t samples_since_shuffle_ = 0;
  bool relearning_ = false;
  std::size_t hot_contexts_ = 0;
  std::vector<StackId> favoured_stacks_;
  std::map<std::uint32_t, StackId> favoured_contexts_;
  std::uint64_t all_samples_ = 0;
  std::uint64_t period_start_;
  std::uint64_t last_advance_;
  std::uint64_t silent_ticks_ = 0;
};

}  // namespace heapspy
