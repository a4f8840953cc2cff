#include "probe/jump/curfew_clock.h"

#include <algorithm>
#include <random>

#include "base/signal_block.h"
#include "probe_arch/primitives.h"

namespace heapspy {
namespace {

// heapspy has then been stopped or starved, and the stub counts everything by itself.
constexpr Seconds longest_delay{0.05};
constexpr int context_thinning = 3;

}  // namespace

CurfewClock::CurfewClock(stub::Shared& shared, const stub::Settings& settings,
                         stub::Curfew::Phase last_phase, std::atomic<std::int64_t>& skipped_calls)
    : curfew_(shared.curfew),
      countdowns_(shared),
      settings_(settings),
      last_phase_(last_phase),
      skipped_calls_(skipped_calls) {
  stub::store(curfew_.context_thinning, context_thinning);
  stub::store(curfew_.place_thinning, place_thinning());
  const SignalBlock block;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

CurfewClock::~CurfewClock() {
  thread_ = {};
  stub::store(curfew_.lapses_at, 0);
  stub::store(curfew_.phase, stub::Curfew::none);
}

Seconds CurfewClock::hold(stub::Curfew::Phase phase, Seconds length, const std::stop_token& stop) {
  if (length <= Seconds::zero()) return {};
  const Stopwatch holding;
  const auto allowed_us = static_cast<std::uint64_t>((length + longest_delay).count() * 1e6);
  stub::store(curfew_.lapses_at, stub::ticks() + allowed_us * settings_.ticks_per_microsecond);
  stub::store(curfew_.phase, phase);
  std::unique_lock lock(mutex_);
  stopped_.wait_for(lock, stop, length, [] { return false; });
  return std::min(holding.elapsed(), length + longest_delay);
}

void CurfewClock::run(const std::stop_token& stop) {
  // The lengths vary, so as not to fall in step with the program.
  std::mt19937_64 random(settings_.seed);
  std::uniform_real_distribution open_seconds(0.001, 0.003);
  const int parts = 1 << context_thinning;
  const int parts_for_places = parts - (parts >> place_thinning());
  Seconds owed_for_contexts{};
  Seconds owed_for_places{};
  while (!stop.stop_requested()) {
    const std::uint64_t before = countdowns_.calls();
    const Seconds open = hold(stub::Curfew::none, Seconds(open_seconds(random)), stop);
    const std::uint64_t after = countdowns_.calls();
    owed_for_contexts += open * (parts - 1 - parts_for_places);
    owed_for_places += open * parts_for_places;
    owed_for_contexts -= hold(stub::Curfew::for_contexts, owed_for_contexts, stop);
    owed_for_places -= hold(stub::Curfew::for_places, owed_for_places, stop);
    skipped_calls_ +=
        static_cast<std::int64_t>((after - before) * parts - (countdowns_.calls() - before));
  }
}

}  // namespace heapspy
