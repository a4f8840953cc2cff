#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/clock.h"
#include "probe/jump/countdowns.h"

namespace heapspy {

// Turns the phases of stub::Curfew while it lives. It has a thread, since the main one is at times
// away for longer than a phase. Each phase is in proportion to what the one before really took, so
// the shares hold on a busy machine too.
class CurfewClock {
 public:
  // It may throw std::system_error.
  CurfewClock(stub::Shared& shared, const stub::Settings& settings, stub::Curfew::Phase last_phase,
              std::atomic<std::int64_t>& skipped_calls);
  CurfewClock(const CurfewClock&) = delete;
  CurfewClock& operator=(const CurfewClock&) = delete;
  ~CurfewClock();

  stub::Curfew::Phase last_phase() const { return last_phase_; }
  int place_thinning() const { return last_phase_ == stub::Curfew::for_places ? 2 : 0; }

 private:
  void run(const std::stop_token& stop);
  // Returns how long it took.
  Seconds hold(stub::Curfew::Phase phase, Seconds length, const std::stop_token& stop);

  stub::Curfew& curfew_;
  const Countdowns countdowns_;
  const stub::Settings& settings_;
  const stub::Curfew::Phase last_phase_;
  std::atomic<std::int64_t>& skipped_calls_;  // By estimate.
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace heapspy
