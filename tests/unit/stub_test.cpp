// The parts of the stub that are plain C++, run here in one process.

#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <random>

#include "probe/jump/fixed_cost.h"
#include "probe/jump/pacer.h"
#include "probe/jump/queue_reader.h"
#include "probe/jump/stack_trie.h"
#include "probe/stub/queue_writer.h"
#include "probe/stub/sampler.h"
#include "probe/stub/stack_walk.h"
#include "probe/stub/tracked_blocks.h"

namespace heapspy::stub {
namespace {

constexpr std::uint64_t ticks_per_microsecond = 1000;

std::unique_ptr<Region> armed_region(const SamplingPolicy& policy = {}) {
  auto region = std::make_unique<Region>();
  region->header.owner = 1;
  region->own.armed = 1;
  region->shared.settings = settings_for(policy, ticks_per_microsecond);
  return region;
}

TEST(Gaps, GiveEachBlockItsStatedChance) {
  constexpr int trials = 200'000;
  std::uint64_t random = 1;
  for (const auto& [size, interval] :
       {std::pair(0, 16), {1, 1}, {100, 4096}, {4096, 4096}, {30000, 4096}}) {
    int sampled = 0;
    for (int trial = 0; trial < trials; ++trial)
      sampled += draw_gap(interval, random) < sampling_size(size) ? 1 : 0;
    EXPECT_NEAR(sampled, trials * sampling_probability(size, interval), 900) << size;
  }
}

// The fast path and the clock, in C++. Each sample costs 3 microseconds.
class Simulation {
 public:
  explicit Simulation(std::uint64_t seed)
      : region_(armed_region({.interval = {}, .max_overhead = 0.01, .seed = seed})),
        pacer_(shared(), shared().settings, 0) {
    start_lane(shared(), 0);
  }

  // Returns the sample's weight, or 0.
  double allocate(std::uint32_t context, std::uint64_t size, std::uint64_t now, bool heapspy_runs) {
    constexpr std::uint64_t sample_cost = 3 * ticks_per_microsecond;
    if (heapspy_runs && now % 20'000'000 == 0) pacer_.advance(now, false);
    Lane& lane = shared().lanes[0];
    std::uint64_t& countdown = lane.countdowns.at(context);
    if (const std::uint64_t step = sampling_size(size) << Countdown::bytes_shift;
        countdown >= step) {
      countdown -= step;
      return 0;
    }
    const Decision decision = decide(shared().settings, lane,
                                     {context, countdown, size, pressure_on(shared(), now), false});
    if (!decision.sampled) return 0;
    charge(shared(), now, sample_cost);
    spent += sample_cost;
    pacer_.note_sample(context, {});
    return std::ldexp(1, decision.thinning) /
           sampling_probability(size, interval_of(decision.level));
  }

  void surge(std::uint64_t bytes) { pacer_.surge().follow(bytes); }

  std::uint64_t spent = 0;

 private:
  Shared& shared() { return region_->shared; }

  std::unique_ptr<Region> region_;
  Pacer pacer_;
};

TEST(Pacer, TellsForHowLongADebtHasSilencedTheSampler) {
  constexpr std::uint64_t second = 1'000'000'000;
  const auto region = armed_region({.interval = {}, .max_overhead = 0.01});
  Shared& shared = region->shared;
  Pacer pacer(shared, shared.settings, 0);
  for (std::uint64_t now = 0; now < 10 * second; now += second / 50) {
    if (now == second) shared.debt_until = now + shared.settings.credit / 2;
    if (now == 3 * second) shared.debt_until = now + shared.settings.credit + 2 * second;
    pacer.advance(now, false);
    if (now == 2 * second) {
      EXPECT_EQ(pacer.silent_ticks(), 0U);
    }
  }
  EXPECT_NEAR(static_cast<double>(pacer.silent_ticks()) / second, 2, 0.1);
}

TEST(Sampler, KeepsTheBudgetInEverySecondAndStaysUnbiased) {
  constexpr std::uint64_t second = 1'000'000'000;
  constexpr std::uint64_t step = 2000;
  constexpr int seconds = 3;
  for (const std::uint32_t hot_contexts : {1, 50, 4000}) {
    for (const bool heapspy_runs : {true, false}) {
      Simulation simulation(hot_contexts);
      double blocks = 0;
      double variance = 0;
      for (std::uint64_t now = 0; now < seconds * second; now += step) {
        if (now % second == 0) simulation.spent = 0;
        const double weight = simulation.allocate(
            static_cast<std::uint32_t>(now / step % hot_contexts), 64, now, heapspy_runs);
        blocks += weight;
        variance += weight * (weight - 1);
        ASSERT_LE(simulation.spent, second / 100) << hot_contexts;
      }
      // Left alone, intervals only ever grow, and a few samples carry nearly all the weight.
      if (!heapspy_runs) continue;
      EXPECT_NEAR(blocks, seconds * 500'000.0, 3.5 * std::sqrt(variance)) << hot_contexts;
      EXPECT_LT(std::sqrt(variance), blocks / 10) << hot_contexts;
    }
  }
}

// 200 MB in a fifth of a second, from a few lines, just after many others have used the credit.
TEST(Sampler, MeasuresASurgeWithinTheBudget) {
  constexpr std::uint64_t step = 1000;
  constexpr std::uint64_t start = 10'000'000;
  constexpr std::uint64_t blocks = 200'000;
  Simulation simulation(1);
  for (std::uint64_t now = 0; now < start; now += step)
    simulation.allocate(static_cast<std::uint32_t>(10 + now / step % 3000), 64, now, true);
  simulation.surge(0);
  double estimate = 0;
  double variance = 0;
  for (std::uint64_t block = 0; block < blocks; ++block) {
    const double weight = simulation.allocate(static_cast<std::uint32_t>(block % 4), 1000,
                                              start + block * step, true);
    estimate += weight;
    variance += weight * (weight - 1);
  }
  EXPECT_LE(simulation.spent, 10'000'000U);
  EXPECT_NEAR(estimate, blocks, 3.5 * std::sqrt(variance));
  EXPECT_LT(std::sqrt(variance), estimate / 10);
}

// A made-up stack above a call of the stub. Frames at odd addresses keep a frame pointer.
class MadeUpStack {
 public:
  explicit MadeUpStack(std::span<const std::uint64_t> return_addresses) {
    memory_.call.return_address = return_addresses.front();
    std::uint64_t* frame_pointer = memory_.call.callee_saved.data();
    std::size_t start = 0;
    for (std::size_t depth = 0; depth < return_addresses.size(); ++depth) {
      const bool is_dynamic = return_addresses[depth] % 2 == 1;
      const std::size_t end = start + 4 + (is_dynamic ? depth : 0);
      frames.push_back({Address(return_addresses[depth]),
                        is_dynamic ? FrameRule{16 | FrameRule::from_frame_pointer, -16, -8}
                                   : FrameRule{32, 0, -8}});
      if (is_dynamic)
        *std::exchange(frame_pointer, &memory_.words.at(end - 2)) =
            as_argument(&memory_.words.at(end - 2));
      if (depth + 1 < return_addresses.size())
        memory_.words.at(end - 1) = return_addresses[depth + 1];
      start = end;
    }
  }

  std::uint32_t look_up(const KnownStacks& known) const {
    return look_up_stack(known, root, StackWalk({}, memory_.call, as_argument(&memory_ + 1)));
  }

  static constexpr std::uint32_t root = KnownStacks::root_of(3, 512);
  std::vector<StackTrie::Frame> frames;

 private:
  struct {
    Call call;
    std::array<std::uint64_t, 64> words;
  } memory_{};
};

// Five frames, which spell the number in base 3.
std::vector<std::uint64_t> stack_numbered(std::uint32_t number) {
  std::vector<std::uint64_t> addresses;
  for (; addresses.size() < 5; number /= 3) addresses.push_back(0x401000 + number % 3);
  return addresses;
}

TEST(KnownStacks, GiveEachItsOwnNumberOrNone) {
  constexpr std::uint32_t count = 243;
  const auto known = std::make_unique<KnownStacks>();
  StackTrie trie(*known, KnownStacks::capacity);
  for (std::uint32_t number = 2; number < count; number += 2)
    trie.add(MadeUpStack::root, MadeUpStack(stack_numbered(number)).frames, number);
  for (std::uint32_t number = 1; number < count; ++number) {
    EXPECT_EQ(MadeUpStack(stack_numbered(number)).look_up(*known),
              number % 2 == 0 ? number : KnownStacks::unknown);
  }
  // The target may write anything there.
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    KnownStacks::Step& step = known->steps.at(random() % 400);
    (round % 2 == 0 ? step.rule : step.seal) ^= 1ULL << random() % 64;
    const std::uint32_t number = 2 + 2 * static_cast<std::uint32_t>(random() % 120);
    const std::uint32_t found = MadeUpStack(stack_numbered(number)).look_up(*known);
    EXPECT_TRUE(found == number || found == KnownStacks::unknown) << round;
  }
}

TEST(KnownStacks, AreStaleOnceCodeHasBeenLoaded) {
  const auto known = std::make_unique<KnownStacks>();
  StackTrie trie(*known, KnownStacks::capacity);
  const MadeUpStack stack(stack_numbered(7));
  known->salt += KnownStacks::salt_step;
  trie.add(MadeUpStack::root, stack.frames, 7);
  EXPECT_EQ(stack.look_up(*known), KnownStacks::unknown);
  trie.forget_all();
  trie.add(MadeUpStack::root, stack.frames, 8);
  EXPECT_EQ(stack.look_up(*known), 8U);
}

TEST(Curfew, IsForWhatIsOverTheBudgetAndSparesPlacesOnlyAtGreatRates) {
  const FastPathCost cost{Seconds(5e-9), Seconds(2e-9), Seconds(2e-9)};
  const auto choose = [&](double calls, double budget, Curfew::Phase before = Curfew::none) {
    return choose_curfew({calls, Seconds(1), Seconds(1)}, cost, budget, before);
  };
  EXPECT_EQ(choose(5e5, 0.01), Curfew::none);
  EXPECT_EQ(choose(2e6, 0.01), Curfew::for_contexts);
  EXPECT_EQ(choose(2e6, 0.0001), Curfew::for_contexts);
  EXPECT_EQ(choose(7e6, 0.01), Curfew::for_places);
  EXPECT_EQ(choose(7e6, 0.1), Curfew::none);
  EXPECT_EQ(choose(2.8e6, 0.01, Curfew::for_places), Curfew::for_places);
}

TEST(Curfew, SparesWhatSurvivesAndLapsesWithoutHeapspy) {
  const auto region = armed_region();
  Shared& shared = region->shared;
  Curfew& curfew = shared.curfew;
  start_lane(shared, 0);
  constexpr std::uint32_t busy = 1;
  constexpr std::uint32_t quiet = 2;
  constexpr std::uint32_t place = 77;
  Countdowns(shared).set_level(busy, 20);
  curfew.busy_places.at(place) = Curfew::marked;
  curfew.context_thinning = 3;
  curfew.place_thinning = 2;
  curfew.lapses_at = 100;
  CurfewMarks marks(shared);
  const auto thinning_at = [&](double seconds) {
    marks.renew(Seconds(seconds));
    return std::pair<int, int>(curfew_thinning(curfew, busy, place, 0),
                               curfew_thinning(curfew, quiet, place, 0));
  };
  EXPECT_EQ(thinning_at(0), std::pair(3, 2));
  marks.note_survivor({quiet, place, StackId{5}}, Seconds(1));
  EXPECT_EQ(thinning_at(1), std::pair(3, 0));
  EXPECT_EQ(thinning_at(60), std::pair(3, 2));

  curfew.phase = Curfew::for_places;
  EXPECT_EQ(curfew_thinning(curfew, busy, place, 101), 0);
  EXPECT_EQ(curfew.phase, Curfew::none);

  for (int count = 0; count < 4; ++count)
    marks.note_survivor({busy, place, StackId{6}, true}, Seconds(60));
  EXPECT_EQ(thinning_at(61), std::pair(0, 0));
}

TEST(TrackedBlocks, NeverMissAFreeEvenWhenFull) {
  const auto tracked = std::make_unique<TrackedBlocks>();
  for (const std::uint64_t count : {50'000, 400'000}) {
    for (std::uint64_t n = 1; n <= count; ++n) track(*tracked, n * 48);
    if (count == 50'000) {
      EXPECT_FALSE(untrack(*tracked, 16));
    }
    for (std::uint64_t n = 1; n <= count; ++n) ASSERT_TRUE(untrack(*tracked, n * 48));
    if (count == 50'000) {
      EXPECT_FALSE(untrack(*tracked, 48));
    }
  }
}

void queue_free(Region& region, std::uint64_t address) {
  QueueWriter writer(region);
  if (Record* const record =
          writer.reserve(Record::Kind::freed, static_cast<std::uint32_t>(address % 5000))) {
    record->address = address;
    writer.commit(*record);
  }
}

TEST(Queue, KeepsOrderAcrossLapsAndPassesAStalledWriter) {
  const auto region = armed_region();
  QueueReader reader(region->shared.queue);
  std::vector<std::uint64_t> seen;
  const auto note = [&](Delivery& delivery) {
    EXPECT_EQ(delivery.stack().size(), delivery.record().address % 5000);
    seen.push_back(delivery.record().address);
  };
  for (std::uint64_t n = 0; n < 3 * Queue::capacity; ++n) {
    queue_free(*region, n);
    if (n % 100 == 0) reader.drain(note);
  }
  reader.drain(note);
  EXPECT_TRUE(seen.size() == 3 * Queue::capacity && std::ranges::is_sorted(seen));

  seen.clear();
  QueueWriter stalled(*region);
  Record* const record = stalled.reserve(Record::Kind::freed, 1);
  queue_free(*region, 2);
  reader.drain(note);
  record->address = 1;
  stalled.commit(*record);
  queue_free(*region, 3);
  reader.drain(note);
  EXPECT_EQ(seen, (std::vector<std::uint64_t>{2, 1, 3}));
}

TEST(Queue, CountsWhatDoesNotFitAndGoesDormantWithoutAnOwner) {
  const auto region = armed_region();
  for (std::uint64_t n = 0; n < Queue::capacity + 7; ++n) queue_free(*region, 0);
  EXPECT_EQ(region->shared.queue.dropped_frees, 7U);
  region->header.owner = FUTEX_OWNER_DIED;
  EXPECT_FALSE(is_watched(*region));
  EXPECT_EQ(region->own.armed, 0);
}

}  // namespace
}  // namespace heapspy::stub
