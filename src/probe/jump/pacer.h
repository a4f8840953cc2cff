#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "base/ids.h"
#include "probe/probe.h"
#include "probe/stub/layout.h"

namespace heapspy {

// How the stub is to sample, before anything is known about the target's stacks.
stub::Settings settings_for(const SamplingPolicy& policy, std::uint64_t ticks_per_microsecond);

// Shares the budget out among calling contexts, in rounds. The stub lengthens the interval of a
// context that passes its quota. At the end of a round this shortens those that fell well short,
// and sets the next quota. A round lasts until it has been paid for.
//
// With many busy contexts, as in an interpreter, a fair share is too little to show any trend.
// The budget then goes to the keepers: contexts with a sample that has lived for a while.
class Pacer {
 public:
  Pacer(stub::Shared& shared, const stub::Settings& settings, std::uint64_t now);

  void favour(std::span<const StackId> stacks);
  void note_sample(std::uint32_t context, StackId stack, bool is_rationed = false);
  // For a block that no collector keeps alive.
  void note_birth(std::uint32_t context, Address block, std::uint64_t size, double probability);
  void note_free(Address block);
  void start_afresh(std::uint32_t context);
  // `now` is in ticks.
  void advance(std::uint64_t now);

 private:
  struct Birth {
    std::uint32_t context;
    std::uint32_t period;
    std::uint8_t level_if_transient;
  };

  void end_round(std::uint64_t charged);
  void shuffle_contexts();
  double supply_per_round(std::uint64_t samples, std::uint64_t charged) const;
  bool has_crowd();
  void tend_keepers();
  void hurry_unknown_contexts();
  void set_favoured(std::uint32_t context, bool is_favoured);
  std::uint64_t& countdown_of(std::uint32_t context) const;
  std::uint16_t& samples_of(std::uint32_t context) const;
  template <typename Visit>
  void for_each_lane(const Visit& visit);

  stub::Shared& shared_;
  const stub::Settings settings_;
  std::mt19937_64 random_;
  std::uint32_t quota_;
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
  bool is_crowded_ = false;
  bool is_pressed_ = false;
  std::uint32_t period_ = 0;
  std::uint64_t period_start_;
  absl::flat_hash_map<Address, Birth> births_;
  absl::flat_hash_set<std::uint32_t> keepers_;
  absl::flat_hash_set<std::uint32_t> sampled_contexts_;
};

}  // namespace heapspy
