#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "base/clock.h"
#include "base/ids.h"
#include "probe/jump/countdowns.h"

namespace heapspy {

// Where a sample is from.
struct SampleOrigin {
  static constexpr std::uint32_t no_context = UINT32_MAX;  // They have been numbered anew.

  std::uint32_t context = 0;  // As in Countdowns.
  std::uint32_t place = 0;    // As in stub::Curfew.
  StackId stack{};
  bool is_busy = false;  // Its context was.
};

// Chooses the code that stub::Curfew is for: the busy contexts, and their places. Code whose blocks
// have survived of late is exempt, so a leak is counted all the time. Times are from any start.
class CurfewMarks {
 public:
  explicit CurfewMarks(stub::Shared& shared) : curfew_(shared.curfew), countdowns_(shared) {}

  void note_sample(const SampleOrigin& origin);
  // It takes effect with `renew`.
  void note_survivor(const SampleOrigin& origin, Seconds now);
  void renew(Seconds now);
  // The contexts are going to have other numbers.
  void forget_contexts();

 private:
  struct Survivors {
    std::uint32_t count = 0;
    Seconds until{};
  };

  bool is_busy(std::uint32_t context) const {
    return countdowns_.level(context) >= stub::Curfew::busy_level;
  }

  stub::Curfew& curfew_;
  Countdowns countdowns_;
  absl::flat_hash_map<StackId, Survivors> survivors_;
  absl::flat_hash_set<std::uint32_t> exempt_contexts_;
  absl::flat_hash_map<std::uint32_t, Seconds> exempt_places_;  // Until when.
};

}  // namespace heapspy
