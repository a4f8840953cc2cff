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

TEST(Verdict, NewEntriesMayReplaceOlderOnesOfAnotherSize) {
  Ledger ledger;
  watch({200, 1, never}, ledger, 1);
  const std::uint64_t bytes = ledger.live_samples() * nominal_size(100);
  const auto verdict_if_gone = [&](std::uint64_t older_size, std::uint64_t gone) {
    HeapCensus before;
    HeapCensus after;
    before.in_use_by_class.at(size_class_of(older_size)) = 2 * bytes;
    after.in_use_by_class.at(size_class_of(older_size)) = 2 * bytes - gone;
    after.in_use_by_class.at(size_class_of(100)) = bytes;
    return assess(ledger, {.now = Seconds(watched), .heap_before = &before, .heap_after = &after})
        .at(0)
        .verdict;
  };
  EXPECT_EQ(verdict_if_gone(85, bytes * 5 / 6), Verdict::undecided);
  EXPECT_EQ(verdict_if_gone(85, 0), Verdict::growing);
  EXPECT_EQ(verdict_if_gone(1000, bytes), Verdict::growing) << "unlike blocks have gone";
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

// A cache with so many keys, of which one at random is asked for 200 times a second.
Assessment warm_up(double keys, int seed, Ledger& ledger) {
  std::mt19937_64 random(seed);
  double time = 0;
  for (double entries = 0; entries < keys; ++entries) {
    time += std::exponential_distribution(200 * (1 - entries / keys))(random);
    const Address address(16 + 16 * static_cast<std::uint64_t>(entries));
    if (time < watched) ledger.accept(Seconds(time), Allocated{address, 100, 1, {}});
  }
  return assess(ledger, {.now = Seconds(watched)}).at(0);
}

TEST(Verdict, ACacheThatWarmsUpTendsToItsSize) {
  for (const double keys : {200, 400, 800}) {
    int accused = 0;
    int close = 0;
    for (int seed = 0; seed < seeds; ++seed) {
      Ledger ledger;
      const Assessment site = warm_up(keys, seed, ledger);
      accused += site.verdict == Verdict::growing ? 1 : 0;
      close +=
          site.verdict == Verdict::undecided && std::abs(site.ceiling.value_or(0) / keys - 100) < 15
              ? 1
              : 0;
    }
    EXPECT_LE(accused, 5) << keys;
    if (keys == 800) {
      EXPECT_GE(close, 80) << "the smaller ones are full by the end";
    }
  }
}

TEST(Verdict, ASiteWhoseFreesMayHaveBeenMissedIsNotSteady) {
  Ledger ledger;
  std::vector<Address> known;
  for (std::uint64_t block = 1; block <= 100; ++block)
    ledger.accept(Seconds(0.01), Allocated{known.emplace_back(16 * block), 100, 1, {}});
  EXPECT_EQ(assess(ledger, {.now = Seconds(watched)}).at(0).verdict, Verdict::steady);
  known.pop_back();
  ledger.accept(Seconds(1), FreesMissed{known});
  EXPECT_EQ(assess(ledger, {.now = Seconds(watched)}).at(0).verdict, Verdict::undecided);
}

TEST(Verdict, AProcessHasToGrowTwiceAsMuchForACollectorsBlocks) {
  const auto verdict = [](Address collector, double process_growth) {
    Ledger ledger;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      const Seconds time(watched * static_cast<double>(block) / 1000);
      ledger.accept(time, Allocated{Address(block << 12), 1000, 1, {}, false, {}, collector});
      ledger.accept(time, Collected{collector, time});
    }
    return assess(ledger, {.now = Seconds(watched), .process_growth = process_growth})
        .at(0)
        .verdict;
  };
  EXPECT_EQ(verdict({}, 200e3), Verdict::undecided);
  EXPECT_EQ(verdict({}, 400e3), Verdict::growing);
  EXPECT_EQ(verdict(Address(8), 400e3), Verdict::undecided);
  EXPECT_EQ(verdict(Address(8), 600e3), Verdict::growing);
}

TEST(Verdict, TheStacksOfAScriptsLineAreDoubtedTogether) {
  const auto verdicts = [](std::uint64_t collections, double process_growth) {
    Ledger ledger;
    for (std::uint64_t block = 1; block <= 1000; ++block) {
      const Seconds time(watched * static_cast<double>(block) / 1000);
      const StackId stack{block % 32 == 0 ? 1U : 0U};
      ledger.accept(time, Allocated{Address(block << 12), 1000, 1, stack, false, {}, Address(8)});
      if (block % (1000 / collections) == 0) ledger.accept(time, Collected{Address(8), time});
    }
    const auto sites = assess(
        ledger,
        {.now = Seconds(watched), .first_of_line = {0, 0}, .process_growth = process_growth});
    return std::pair(sites.at(0).verdict, sites.at(1).verdict);
  };
  EXPECT_EQ(verdicts(100, 400e3), std::pair(Verdict::undecided, Verdict::undecided));
  EXPECT_EQ(verdicts(100, 600e3), std::pair(Verdict::growing, Verdict::growing));
  EXPECT_EQ(verdicts(2, 600e3), std::pair(Verdict::undecided, Verdict::undecided));
  EXPECT_EQ(verdicts(2, 1100e3), std::pair(Verdict::growing, Verdict::growing));
}

TEST(Verdict, GarbageIsNoLeakInAFamilyEither) {
  Ledger ledger;
  for (std::uint32_t block = 1; block < 1000; ++block) {
    ledger.accept(Seconds(watched * block / 1000),
                  Allocated{Address(std::uint64_t{block} << 12), 100, 1, StackId{block % 3}});
  }
  const auto growing = [&](const std::vector<Reach>& reach) {
    std::vector<bool> result;
    const Family family{.members = {0, 1}, .tables = {2}, .is_one_container = true};
    for (const Assessment& site :
         assess(ledger, {.now = Seconds(watched), .reach = reach, .families = {family}}))
      result.push_back(site.verdict == Verdict::growing);
    return result;
  };
  const Reach kept{.checked_bytes = 33'300};
  const Reach garbage{.checked_bytes = 33'300, .garbage_bytes = 33'300};
  EXPECT_EQ(growing({kept, kept, kept}), (std::vector{true, true, true}));
  EXPECT_EQ(growing({kept, garbage, garbage}), (std::vector{true, false, false}));
  EXPECT_EQ(growing({garbage, garbage, garbage}), (std::vector{false, false, false}));
}

TEST(Verdict, ABufferFromBeforeTheAttachHasGrownOnlyByWhatWasAdded) {
  Ledger ledger;
  for (std::uint64_t step = 1; step < 1000; ++step) {
    ledger.accept(Seconds(watched * static_cast<double>(step) / 1000),
                  Allocated{Address(4096), 100'000'000 + step * 10'000, 1, {}});
  }
  const Assessment site = assess(ledger, {.now = Seconds(watched), .process_growth = 10e6}).at(0);
  EXPECT_EQ(site.verdict, Verdict::growing);
  EXPECT_NEAR(site.growth_bytes_per_second, 1e6, 2e4);
}

// With collections far apart, garbage makes the process grow, and most of a cache has survived one.
TEST(Verdict, ACollectedCacheWhoseFirstEntriesAreGoneIsNoLeak) {
  const auto verdict = [](std::uint64_t first_entries_freed) {
    Ledger ledger;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      ledger.accept(Seconds(watched * static_cast<double>(block) / 1000),
                    Allocated{Address(block << 12), 2000, 1, {}, false, {}, Address(8)});
    }
    for (std::uint64_t block = 1; block <= first_entries_freed; ++block)
      ledger.accept(Seconds(watched), Freed{Address(block << 12)});
    ledger.accept(Seconds(watched), Collected{Address(8), Seconds(watched * 0.6)});
    return assess(ledger, {.now = Seconds(watched), .process_growth = 30e6}).at(0).verdict;
  };
  EXPECT_EQ(verdict(0), Verdict::growing);
  EXPECT_EQ(verdict(200), Verdict::undecided);
}

// Nothing of the first line is freed, which is also how a cache looks until its first turnover.
TEST(Verdict, AmongMuchGarbageALineIsJudgedFromTheFourthCollectionOn) {
  const auto judged = [](int collections, std::uint64_t garbage_size) {
    Ledger ledger;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      const Seconds time(watched * static_cast<double>(block) / 1000);
      ledger.accept(time,
                    Allocated{Address(block << 20), 900, 1, StackId{0}, false, {}, Address(8)});
      if (block < 600) continue;
      ledger.accept(
          time,
          Allocated{
              Address((block << 20) + 4096), garbage_size, 1, StackId{1}, false, {}, Address(8)});
    }
    for (int count = 0; count < collections; ++count)
      ledger.accept(Seconds(watched), Collected{Address(8), Seconds(watched * 0.5)});
    const Assessment site =
        assess(ledger, {.now = Seconds(watched), .process_growth = 100e6}).at(0);
    return std::pair(site.verdict, site.awaits_collection);
  };
  EXPECT_EQ(judged(3, 250'000), std::pair(Verdict::undecided, true));
  EXPECT_EQ(judged(4, 250'000), std::pair(Verdict::growing, false));
  EXPECT_EQ(judged(1, 1000), std::pair(Verdict::growing, false));
}

// A generational collector leaves a cache's old entries until its next major collection.
TEST(Verdict, TheProcessHasToShowALinesGrowthSinceTheLastCollectionToo) {
  const auto verdict = [](double process_growth) {
    Ledger ledger;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      ledger.accept(Seconds(watched * static_cast<double>(block) / 1000),
                    Allocated{Address(block << 12), 400, 1, {}, false, {}, Address(8)});
    }
    ledger.accept(Seconds(watched), Collected{Address(8), Seconds(watched * 0.3)});
    return assess(ledger, {.now = Seconds(watched), .process_growth = process_growth})
        .at(0)
        .verdict;
  };
  EXPECT_EQ(verdict(170e3), Verdict::undecided);
  EXPECT_EQ(verdict(450e3), Verdict::growing);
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
