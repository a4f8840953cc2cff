#pragma once

// What happens when a context's countdown runs out.
//
// Estimates stay unbiased because every choice here depends only on the past, and each sample
// carries the interval that its own gap was drawn from. Since gaps are memoryless, heapspy may
// throw a countdown away at any time.

#include <algorithm>

#include "probe/stub/gaps.h"
#include "probe/stub/layout.h"

namespace heapspy::stub {

// The share of the budget's credit that is used up, in 256ths. It can pass 256. A queue that is
// filling counts too, since a sample that is thinned out leaves estimates unbiased, and one that is
// dropped does not. That part stops short of silence, so that a reader's absence still shows.
inline std::uint64_t pressure_on(const Shared& shared, std::uint64_t now) {
  constexpr std::uint64_t most_from_queue = 232;
  const std::uint64_t until = load(shared.debt_until);
  const std::uint64_t debt = until <= now ? 0 : (until - now) * 256 / (shared.settings.credit | 1);
  const std::uint32_t tail = Queue::Position::unpack(load(shared.queue.tail)).offset;
  const std::uint32_t used = Queue::Position::unpack(load(shared.queue.head)).offset - tail;
  const std::uint64_t share = used / (Queue::stack_capacity / 256);
  const std::uint64_t crowding = share < 96 ? 0 : 144 + share / 2;
  return std::max(debt, std::min(crowding, most_from_queue));
}

inline void charge(Shared& shared, std::uint64_t now, std::uint64_t ticks) {
  if (shared.settings.mode != Mode::budget) return;
  const std::uint64_t until = load(shared.debt_until);
  if (until < now) replace(shared.debt_until, until, now);
  add(shared.debt_until, ticks * shared.settings.repayment);
  add(shared.ticks_charged, ticks);
}

inline constexpr std::uint64_t plenty_to_spare = 64;
inline constexpr std::uint32_t smallest_quota = 4;

// The quota shrinks under pressure, without waiting for heapspy, which may not get to run.
inline std::uint32_t quota_of(std::uint32_t quota, std::uint16_t samples, std::uint64_t pressure) {
  constexpr std::uint32_t favoured_quota = 64;
  if ((samples & Lane::favoured) != 0 && quota < favoured_quota) quota = favoured_quota;
  const std::uint64_t halvings = pressure > plenty_to_spare ? (pressure - plenty_to_spare) / 8 : 0;
  quota = halvings < 32 ? quota >> halvings : 0;
  return quota > smallest_quota ? quota : smallest_quota;
}

inline void start_lane(Shared& shared, std::uint32_t index) {
  if (load(shared.lane_in_use[index]) != 0) return;
  Lane& lane = shared.lanes[index];
  std::uint64_t seed = shared.settings.seed + (std::uint64_t{add(shared.lanes_started, 1)} << 32);
  lane.random = next_random(seed);
  store(shared.lane_in_use[index], 1);
}

// The halvings of a small block's chance that are the curfew's doing.
inline std::uint8_t curfew_thinning(Curfew& curfew, std::uint32_t context, std::uint32_t place,
                                    std::uint64_t now) {
  if (now > load(curfew.lapses_at)) {
    if (load(curfew.phase) != Curfew::none) store(curfew.phase, Curfew::none);
    return 0;
  }
  return load(curfew.contexts[context]) != 0 ? load(curfew.context_thinning)
         : load(curfew.places[place]) != 0   ? load(curfew.place_thinning)
                                             : 0;
}

struct Decision {
  bool sampled = false;
  std::uint8_t level = 0;
  std::uint8_t thinning = 0;
};

struct Trigger {
  std::uint32_t context;
  std::uint64_t countdown_seen;
  std::uint64_t size;
  std::uint64_t pressure;
  bool costly;  // The thread would have to wait for its stack to be read.
};

// Decides whether the block is sampled, and starts the context's next countdown.
inline Decision decide(const Settings& settings, Lane& lane, const Trigger& trigger) {
  const bool budgeted = settings.mode == Mode::budget;
  const auto restart = [&](int level, std::uint64_t gap) {
    store(lane.countdowns[trigger.context],
          gap << Countdown::bytes_shift | Countdown::drawn | level);
  };
  const auto draw = [&](int level) {
    return draw_gap(budgeted ? interval_of(level) : settings.fixed_interval, lane.random);
  };
  const std::uint64_t size = sampling_size(trigger.size);
  const auto level = static_cast<std::uint8_t>(trigger.countdown_seen & Countdown::level_mask);
  if ((trigger.countdown_seen & Countdown::drawn) == 0) {
    const std::uint64_t gap = draw(level);
    if (gap >= size) {
      restart(level, gap - size);
      return {};
    }
  }
  if (!budgeted) {
    restart(0, draw(0));
    return {.sampled = true};
  }

  // A context that passes its quota for the round has its interval doubled, again and again. But
  // a quiet process is recorded in full, bursts and all, while the budget has plenty to spare.
  std::uint16_t& samples = lane.samples[trigger.context];
  const std::uint32_t count = samples & ~Lane::favoured;
  if (count + 1 < Lane::favoured) ++samples;
  const std::uint32_t quota = quota_of(settings.quota, samples, trigger.pressure);
  const bool over_quota =
      count >= quota && (level > 0 || settings.is_busy || trigger.pressure > plenty_to_spare);
  const int scale = floor_log2(size) > level ? floor_log2(size) : level;
  int next_level = level;
  if (over_quota && (level == 0 || count + 1 == Lane::favoured || count % (quota / 4 + 1) == 0)) {
    next_level = scale < longest_level ? scale + 1 : longest_level;
  }
  const int surge_level = settings.surge_level;
  const bool is_in_surge = surge_level != 0 && level <= surge_level;
  const auto pressure = static_cast<std::int64_t>(trigger.pressure);
  const std::int64_t cold_floor = (pressure - 192) / 2;
  // Thousands of contexts would use the credit up on trips that are thinned out, as each one's
  // interval doubles its way to the floor.
  if (is_in_surge) {
    next_level = static_cast<int>(std::min<std::int64_t>(
        std::max<std::int64_t>(next_level, cold_floor > scale ? cold_floor : 0), surge_level));
  }
  restart(next_level, draw(next_level));

  // As the credit runs out, samples are thinned as if no interval were shorter than a floor. Hot
  // contexts meet the floor first, which leaves the last of the credit to cold ones. But in a surge
  // the hot ones have the bytes, and get their share of that too.
  std::int64_t floor = over_quota || trigger.costly ? (pressure - 96) / 4 : cold_floor;
  if (is_in_surge && !trigger.costly)
    floor = std::min(floor, std::max<std::int64_t>(surge_level, cold_floor));
  const int thinning = static_cast<int>(floor <= scale       ? 0
                                        : floor - scale < 48 ? floor - scale
                                                             : 48);
  const bool kept = thinning == 0 || next_random(lane.random) >> (64 - thinning) == 0;
  return {.sampled = kept, .level = level, .thinning = static_cast<std::uint8_t>(thinning)};
}

}  // namespace heapspy::stub
