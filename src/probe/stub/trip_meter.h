#pragma once

// Times one trip through the slow path, for the report, and charges it to whoever can make such
// trips fewer.

#include <algorithm>

#include "probe/stub/following.h"
#include "probe/stub/sampler.h"

namespace heapspy::stub {

enum class Payer : std::uint8_t {
  samples,
  focus,  // Without it, the call would not have come here.
  // No thinning spares a release its trip. A debt for those could never be paid off, and nothing
  // would be sampled again.
  nobody,
};

class TripMeter {
 public:
  TripMeter(Shared& shared, Lane& lane)
      : shared_(shared), settings_(shared.settings), lane_(lane) {}

  // In ticks.
  std::uint64_t start() {
    if (start_ == 0) start_ = ticks();
    return start_;
  }
  std::uint64_t pressure() {
    return settings_.mode == Mode::budget ? pressure_on(shared_, start()) : 0;
  }

  std::uint64_t smallest_charge() const { return settings_.ticks_per_microsecond * 3 / 2; }
  // A copy costs heapspy, and the caches, more than it takes here.
  std::uint64_t charge_for(std::uint32_t copied) const {
    constexpr std::uint32_t bytes_per_microsecond = 8192;
    const std::uint64_t charge = settings_.ticks_per_microsecond * copied / bytes_per_microsecond;
    return copied == 0 || charge > smallest_charge() ? charge : smallest_charge();
  }

  // Charges the time since the start, or `at_least`, less what was `prepaid`. `waiting_since` is 0
  // if the thread has not waited for heapspy.
  void settle(Payer payer, std::uint64_t waiting_since, std::uint64_t at_least,
              std::uint64_t prepaid) {
    if (trips_ == 0 && waiting_since == 0) return;
    const std::uint64_t now = ticks();
    const std::uint64_t end_of_work = waiting_since != 0 ? waiting_since : now;
    // Anything much longer is the scheduler's doing, or a signal handler's.
    const std::uint64_t longest_work = settings_.ticks_per_microsecond * 100;
    // The focus's calls are so short that the way here and back counts too.
    const std::uint64_t spent = trips_ * std::min(end_of_work - start_, longest_work) +
                                std::min(now - end_of_work, 2 * settings_.longest_wait) +
                                (payer == Payer::focus ? settings_.ticks_per_microsecond / 32 : 0);
    const bool is_of_floor = payer == Payer::nobody && settings_.mode == Mode::budget;
    (is_of_floor ? lane_.ticks_of_floor : lane_.ticks_spent) += spent;
    if (payer == Payer::nobody) return;
    if (payer == Payer::focus) return charge_focus(shared_.focus, now, spent);
    // A thread that has waited may then wait far longer for a processor. Charging that as well
    // would stop all sampling for up to a minute.
    const std::uint64_t due =
        std::max(std::min(spent, longest_work + settings_.longest_wait_for_sample), at_least);
    if (due > prepaid) charge(shared_, now, due - prepaid);
  }

 private:
  // Reading the clock is much of what a trip costs. Where every call makes one, one trip stands for
  // so many. The number is prime, since trips of different kinds take turns.
  std::uint32_t trips_to_time() {
    constexpr std::uint32_t one_in = 31;
    if (settings_.mode != Mode::exact) return 1;
    if (++lane_.untimed_trips < one_in) return 0;
    lane_.untimed_trips = 0;
    return one_in;
  }

  Shared& shared_;
  const Settings& settings_;
  Lane& lane_;
  const std::uint32_t trips_ = trips_to_time();  // For which this one is timed.
  std::uint64_t start_ = trips_ != 0 ? ticks() : 0;
};

}  // namespace heapspy::stub
