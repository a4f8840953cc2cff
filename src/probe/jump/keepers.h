#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include "base/address.h"
#include "probe/jump/curfew_marks.h"

namespace heapspy {

// With many busy contexts, as in an interpreter, a fair share is too little to show any trend.
// The budget then goes to the keepers: contexts with a sample that has lived for a while.
class Keepers {
 public:
  static constexpr std::uint64_t period_us = 250'000;

  // `marks` is told of each sample, and of those that survive.
  Keepers(Countdowns countdowns, CurfewMarks& marks) : countdowns_(countdowns), marks_(marks) {}

  bool contains(std::uint32_t context) const { return keepers_.contains(context); }

  void note_sample(std::uint32_t context) { known_contexts_.insert(context); }
  // For a block that no collector keeps alive.
  void note_birth(const SampleOrigin& origin, Address block, std::uint64_t size,
                  double probability);
  void note_free(Address block);
  void note_pressure(std::uint64_t pressure) { pressure_ = pressure; }
  // `supply` is how many samples a round can pay for.
  void end_period(double supply, absl::FunctionRef<bool(std::uint32_t)> is_favoured_anyway);
  // For when the contexts get new numbers.
  void forget_all();

 private:
  struct Birth {
    SampleOrigin origin;
    std::uint32_t period;
    std::uint8_t level_if_transient;
  };

  Seconds elapsed() const { return std::chrono::microseconds(period_us) * period_; }
  bool has_crowd(double supply) const;
  void hurry_unknown_contexts(double room);

  Countdowns countdowns_;
  CurfewMarks& marks_;
  bool is_crowded_ = false;
  std::uint64_t pressure_ = 0;
  std::uint32_t period_ = 0;
  absl::flat_hash_map<Address, Birth> births_;
  absl::flat_hash_set<std::uint32_t> keepers_;
  absl::flat_hash_set<std::uint32_t>
      known_contexts_;  // They have had a sample, or cannot have one.
  absl::flat_hash_set<std::uint32_t> hurried_contexts_;
};

}  // namespace heapspy
