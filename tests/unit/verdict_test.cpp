#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>

#include "ledger/assessment.h"

namespace heapspy {
namespace {

constexpr double watched = 10;
constexpr double for_ever = 1e9;
constexpr int seeds = 100;

struct Pattern {
  double per_second = 0;  // Blocks of 100 bytes, at random moments.
  double probability = 1;
  std::function<double(double birth, std::mt19937_64&)> death;
  double start = 0;
};

Assessment watch(const Pattern& pattern, Ledger& ledger, int seed) {
  std::mt19937_64 random(seed);
  std::exponential_distribution gap(pattern.per_second * pattern.probability);
  std::multimap<double, Event> events;
  for (double time = pattern.start + gap(random); time < watched; time += gap(random)) {
    const Address address(16 + 16 * events.size());
    events.emplace(time, Allocated{address, 100, pattern.probability, {}});
    events.emplace(pattern.death(time, random), Freed{address});
  }
  for (const auto& [time, event] : events) {
    if (time < watched) ledger.accept(Seconds(time), event);
  }
  return assess(ledger, {.now = Seconds(watched)}).at(0);
}

int count_growing(const Pattern& pattern) {
  int count = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Ledger ledger;
    count += watch(pattern, ledger, seed).verdict == Verdict::growing ? 1 : 0;
  }
  return count;
}

double never(double /*birth*/, std::mt19937_64& /*random*/) {
  return for_ever;
}

TEST(Verdict, LeaksAreGrowing) {
  EXPECT_EQ(count_growing({1000, 0.02, never}), seeds);
  EXPECT_GE(count_growing({2.5, 1, never}), 90) << "a rare leak, recorded in full";
  EXPECT_GE(count_growing({400, 0.01, never}), 90) << "the smallest that a report promises";
  EXPECT_GE(count_growing({50, 1, never, 7}), 98) << "a leak that starts late";
  const auto lagging = [](double birth, auto&) { return birth * 2; };
  EXPECT_GE(count_growing({200, 1, lagging}), 98) << "a queue whose consumer lags";
}

TEST(Verdict, LookAlikesAreNot) {
  for (const double probability : {1.0, 0.2, 0.02}) {
    const auto count = [&](const decltype(Pattern::death)& death) {
      return count_growing({200, probability, death});
    };
    EXPECT_EQ(count([](double birth, auto&) { return birth + 0.01; }), 0) << "short-lived";
    EXPECT_LE(count([](double birth, auto&) { return birth + 5; }), 1) << "a sliding window";
    EXPECT_EQ(count([](double birth, auto&) { return std::ceil(birth / 2.6) * 2.6; }), 0)
        << "a sawtooth";
    EXPECT_LE(count([](double birth, auto& random) {
                return birth + std::exponential_distribution(1.0)(random);
              }),
              1)
        << "connections that come and go";
    EXPECT_EQ(count([](double birth, auto&) { return birth < 6 ? for_ever : birth; }), 0)
        << "a cache that has filled";
  }
}

TEST(Verdict, RatesCentreOnTheTruth) {
  double sum = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Ledger ledger;
    sum += watch({1000, 0.02, never}, ledger, seed).growth_bytes_per_second;
  }
  EXPECT_NEAR(sum / seeds, 100'000, 3000);
}

TEST(Tally, IntervalsHoldWithFewSamplesAndMany) {
  for (const int blocks : {50, 300, 5000}) {
    std::mt19937_64 random(blocks);
    int covered = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      Tally tally;
      for (int count = std::binomial_distribution(blocks, 0.01)(random); count > 0; --count)
        tally.add(10, 100);
      const Bounds bounds = confidence_bounds(tally, 990);
      covered += bounds.low <= 10 * blocks && 10 * blocks <= bounds.high ? 1 : 0;
    }
    EXPECT_GE(covered, 940) << blocks;
  }
}

}  // namespace
}  // namespace heapspy
