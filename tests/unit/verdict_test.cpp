#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "analysis/answer.h"
#include "analysis/gathering.h"

namespace heapspy {
namespace {

constexpr double watched_seconds = 10;
constexpr double for_ever = 1e9;
constexpr int seeds = 100;

struct Watched : Observations {
  Watched() : Observations({}) { watched = Seconds(watched_seconds); }

  // `amend` adds the evidence that a scan or the size of the process would give.
  std::vector<Report::Site> judged(const std::function<void(Evidence&)>& amend = {}) const {
    Evidence evidence = gather_figures(*this);
    if (amend) amend(evidence);
    judge_sites(evidence);
    return evidence.report.sites;
  }
  Report::Site beside_growth_of(double bytes) const {
    return judged([&](Evidence& evidence) { evidence.process_growth = bytes; }).at(0);
  }
};

struct Pattern {
  double per_second = 0;  // Blocks of 100 bytes, at random moments.
  double probability = 1;
  std::function<double(double birth, std::mt19937_64&)> death;
  double start = 0;
};

Report::Site watch(const Pattern& pattern, Watched& process, int seed) {
  std::mt19937_64 random(seed);
  std::exponential_distribution gap(pattern.per_second * pattern.probability);
  std::multimap<double, Event> events;
  for (double time = pattern.start + gap(random); time < watched_seconds; time += gap(random)) {
    const Address address(16 + 16 * events.size());
    events.emplace(time, Allocated{address, 100, pattern.probability, {}});
    events.emplace(pattern.death(time, random), Freed{address});
  }
  for (const auto& [time, event] : events) {
    if (time < watched_seconds) process.accept(Seconds(time), event);
  }
  return process.judged().at(0);
}

int count_growing(const Pattern& pattern) {
  int count = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Watched process;
    count += watch(pattern, process, seed).verdict == Verdict::growing ? 1 : 0;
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

TEST(Verdict, AFewObjectsWhoseFreesCannotBeSeenAreNoGrowth) {
  const auto reason_for = [](std::uint64_t blocks, bool is_recycled) {
    Watched process;
    for (std::uint64_t index = 0; index < blocks; ++index) {
      process.accept(process.watched * index / blocks,
                     Allocated{Address(64 + 64 * index), 56, 1, {}});
    }
    const auto mark = [&](Evidence& all) { all.report.sites[0].recycled = is_recycled; };
    return process.judged(mark).at(0).reason;
  };
  EXPECT_EQ(reason_for(16, true), Reason::interpreter);
  EXPECT_EQ(reason_for(16, false), Reason::rising);
  EXPECT_EQ(reason_for(40, true), Reason::rising);
}

TEST(Verdict, NewEntriesMayReplaceOlderOnesOfAnotherSize) {
  Watched process;
  watch({200, 1, never}, process, 1);
  const std::uint64_t bytes = process.ledger.live_samples() * nominal_size(100);
  const auto verdict_if_gone = [&](std::uint64_t older_size, std::uint64_t gone) {
    const auto count = [&](Evidence& evidence) {
      const auto older = static_cast<double>(2 * bytes);
      evidence.counts = {.last_at = evidence.now,
                         .at_attach = {{size_class_of(older_size), older}},
                         .last = {{size_class_of(older_size), older - static_cast<double>(gone)},
                                  {size_class_of(100), static_cast<double>(bytes)}}};
    };
    return process.judged(count).at(0).verdict;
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
Report::Site warm_up(double keys, int seed, Watched& process) {
  std::mt19937_64 random(seed);
  double time = 0;
  for (double entries = 0; entries < keys; ++entries) {
    time += std::exponential_distribution(200 * (1 - entries / keys))(random);
    const Address address(16 + 16 * static_cast<std::uint64_t>(entries));
    if (time < watched_seconds) process.accept(Seconds(time), Allocated{address, 100, 1, {}});
  }
  return process.judged().at(0);
}

TEST(Verdict, ACacheThatWarmsUpTendsToItsSize) {
  for (const double keys : {200, 400, 800}) {
    int accused = 0;
    int close = 0;
    for (int seed = 0; seed < seeds; ++seed) {
      Watched process;
      const Report::Site site = warm_up(keys, seed, process);
      accused += site.verdict == Verdict::growing ? 1 : 0;
      close +=
          site.verdict == Verdict::undecided &&
                  std::abs(static_cast<double>(site.tends_to_bytes.value_or(0)) / keys - 100) < 15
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
  Watched process;
  std::vector<Address> known;
  for (std::uint64_t block = 1; block <= 100; ++block)
    process.accept(Seconds(0.01), Allocated{known.emplace_back(16 * block), 100, 1, {}});
  EXPECT_EQ(process.judged().at(0).verdict, Verdict::steady);
  known.pop_back();
  process.accept(Seconds(1), FreesMissed{known});
  EXPECT_EQ(process.judged().at(0).verdict, Verdict::undecided);
}

TEST(Verdict, AProcessHasToGrowTwiceAsMuchForACollectorsBlocks) {
  const auto verdict = [](Address collector, double process_growth) {
    Watched process;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      const Seconds time(watched_seconds * static_cast<double>(block) / 1000);
      process.accept(time, Allocated{Address(block << 12), 1000, 1, {}, false, {}, collector});
      process.accept(time, Collected{collector, time});
    }
    return process.beside_growth_of(process_growth).verdict;
  };
  EXPECT_EQ(verdict({}, 200e3), Verdict::undecided);
  EXPECT_EQ(verdict({}, 400e3), Verdict::growing);
  EXPECT_EQ(verdict(Address(8), 400e3), Verdict::undecided);
  EXPECT_EQ(verdict(Address(8), 600e3), Verdict::growing);
}

TEST(Verdict, TheStacksOfAScriptsLineAreDoubtedTogether) {
  const auto verdicts = [](std::uint64_t collections, double process_growth) {
    Watched process;
    for (std::uint64_t block = 1; block <= 1000; ++block) {
      const Seconds time(watched_seconds * static_cast<double>(block) / 1000);
      const StackId stack{block % 32 == 0 ? 1U : 0U};
      process.accept(time, Allocated{Address(block << 12), 1000, 1, stack, false, {}, Address(8)});
      if (block % (1000 / collections) == 0) process.accept(time, Collected{Address(8), time});
    }
    const auto sites = process.judged([&](Evidence& evidence) {
      evidence.process_growth = process_growth;
      evidence.report.frames.resize(1);
      for (Report::Site& site : evidence.report.sites) site.stack.push_back(0);
    });
    return std::pair(sites.at(0).verdict, sites.at(1).verdict);
  };
  EXPECT_EQ(verdicts(100, 400e3), std::pair(Verdict::undecided, Verdict::undecided));
  EXPECT_EQ(verdicts(100, 600e3), std::pair(Verdict::growing, Verdict::growing));
  EXPECT_EQ(verdicts(2, 600e3), std::pair(Verdict::undecided, Verdict::undecided));
  EXPECT_EQ(verdicts(2, 1100e3), std::pair(Verdict::growing, Verdict::growing));
}

// A thousand blocks of 100 bytes, made evenly and never freed, by so many sites in turn.
void keep_evenly(Watched& process, std::uint32_t sites) {
  for (std::uint32_t block = 1; block < 1000; ++block) {
    process.accept(Seconds(watched_seconds * block / 1000),
                   Allocated{Address(std::uint64_t{block} << 12), 100, 1, StackId{block % sites}});
  }
}

TEST(Verdict, WhatTheInterpreterKeepsIsNoLeakBesideAHolderThatGrows) {
  Watched process;
  keep_evenly(process, 3);
  const auto growing = [&](std::array<std::uint32_t, 3> owners) {
    std::vector<bool> result;
    for (const Report::Site& site : process.judged([&](Evidence& evidence) {
           evidence.owners = {{OwnerKind::holder}, {OwnerKind::interpreter}};
           for (std::size_t index = 0; index < 3; ++index)
             evidence.sites[index].owner = owners.at(index);
         }))
      result.push_back(site.verdict == Verdict::growing);
    return result;
  };
  EXPECT_EQ(growing({0, 0, 0}), (std::vector{true, true, true}));
  EXPECT_EQ(growing({0, 1, 1}), (std::vector{true, false, false}));
  EXPECT_EQ(growing({1, 1, 1}), (std::vector{false, false, false}));
}

TEST(Verdict, SitesWithTooFewSamplesEachAreJudgedAsTheirOwner) {
  Watched process;
  keep_evenly(process, 333);
  const auto rate = [&](const Evidence::Owner& owner) {
    double sum = 0;
    for (const Report::Site& site :
         process.judged([&](Evidence& evidence) { evidence.owners = {owner}; }))
      sum += site.verdict == Verdict::growing ? site.growth_bytes_per_second : 0;
    return sum;
  };
  EXPECT_EQ(rate({OwnerKind::line}), 0);
  EXPECT_NEAR(rate({OwnerKind::holder}), 10'000, 200);
}

TEST(Verdict, ATreeWhoseNodesEachHaveTheirOwnStackIsNoSetOfTables) {
  Watched process;
  keep_evenly(process, 1000);
  double rate = 0;
  for (const Report::Site& site : process.judged([](Evidence& evidence) {
         evidence.owners = {{OwnerKind::holder}};
         evidence.report.frames.resize(1);
         for (Report::Site& each : evidence.report.sites) {
           each.stack.push_back(0);
           each.holder_depth = 0;
         }
         evidence.sites[0].live += evidence.sites[1].live;
       }))
    rate += site.verdict == Verdict::growing ? site.growth_bytes_per_second : 0;
  EXPECT_NEAR(rate, 10'000, 200);
}

TEST(Verdict, AnOwnersCountGivesItsNetGrowth) {
  Watched process;
  keep_evenly(process, 1);
  const auto judged = [&](std::int64_t blocks, bool does_process_rise) {
    const auto bytes = static_cast<std::int64_t>(nominal_size(100)) * blocks;
    const Report::Site site =
        process
            .judged([&](Evidence& evidence) {
              evidence.owners = {{OwnerKind::holder, HolderGrowth{bytes, nominal_size(100), true}}};
              evidence.counts = {.last_at = evidence.now,
                                 .first_at = Seconds(0),
                                 .at_attach = {{size_class_of(100), 1e7}},
                                 .last = {{size_class_of(100), 1e7 + static_cast<double>(bytes)}}};
              evidence.process_growth = static_cast<double>(bytes);
              if (does_process_rise) evidence.anonymous = evidence.sites[0].kept;
              for (Series::Point& point : evidence.anonymous.points)
                point.floor *= static_cast<double>(blocks) / 1000;
            })
            .at(0);
    return std::pair(site.reason, std::lround(site.growth_bytes_per_second / 100));
  };
  const auto as = [](Reason reason, long rate) { return std::pair(std::optional(reason), rate); };
  EXPECT_EQ(judged(999, false), as(Reason::grown, 100));
  EXPECT_EQ(judged(600, false), as(Reason::grown, 60)) << "a queue with a backlog";
  EXPECT_EQ(judged(300, true), as(Reason::grown, 30));
  EXPECT_EQ(judged(300, false), as(Reason::replacing, 30)) << "nothing shows that it is even";
  EXPECT_EQ(judged(20, false), as(Reason::level, 0)) << "a full cache";
}

TEST(Verdict, AnEvenRiseOfTheProcessOutweighsALullInAFewSamples) {
  const auto reason_if_weight_is = [](std::uint64_t weight) {
    Watched process;
    const std::uint64_t samples = 4000 / weight;
    for (std::uint64_t block = 1; block <= samples; ++block) {
      const Seconds time(0.7 * watched_seconds * static_cast<double>(block) /
                         static_cast<double>(samples));
      process.accept(time,
                     Allocated{Address(block << 12), 1000, 1 / static_cast<double>(weight), {}});
    }
    const auto count = [](Evidence& evidence) {
      evidence.counts = {.last_at = evidence.now, .last = {{size_class_of(1000), 4e6}}};
      evidence.process_growth = 4e6;
      evidence.anonymous = {Seconds(watched_seconds / 40)};
      for (int point = 1; point <= 40; ++point) evidence.anonymous.points.push_back({1e5 * point});
    };
    return process.judged(count).at(0).reason;
  };
  EXPECT_EQ(reason_if_weight_is(100), Reason::grown);
  EXPECT_EQ(reason_if_weight_is(1), Reason::level) << "every block was recorded";
}

TEST(Verdict, ALineWhoseFewSamplesAreLevelKeepsItsHoldersGrowthIfItCouldHideThat) {
  const auto reason_if_sampled_at = [](double probability) {
    Watched process;
    for (std::uint64_t block = 1; block <= 100; ++block) {
      process.accept(Seconds(0.01), Allocated{Address(block << 20), 100'000, probability, {}});
      process.accept(Seconds(0.01), Freed{Address(block << 20)});
    }
    for (const std::uint64_t block : {1, 2})
      process.accept(Seconds(0.02), Allocated{Address(block << 20), 100'000, 1, {}});
    const auto count = [](Evidence& evidence) {
      evidence.owners = {{OwnerKind::holder, HolderGrowth{2'000'000, 100'000, true}}};
      evidence.sites.push_back({.is_placeholder = true});
      evidence.report.sites.emplace_back();
      evidence.counts = {
          .last_at = evidence.now, .first_at = Seconds(0), .last = {{size_class_of(100'000), 2e6}}};
      evidence.process_growth = 2e6;
      evidence.anonymous = {Seconds(watched_seconds / 40)};
      for (int point = 1; point <= 40; ++point) evidence.anonymous.points.push_back({5e4 * point});
    };
    return process.judged(count).at(0).reason;
  };
  EXPECT_EQ(reason_if_sampled_at(0.01), Reason::grown);
  EXPECT_EQ(reason_if_sampled_at(1), Reason::level);
}

TEST(Verdict, AHolderWithoutSamplesIsNoSuspectBesideACollectorsHeap) {
  const auto has_placeholder = [](Address collector) {
    Watched process;
    process.accept(Seconds(1), Allocated{Address(4096), 1000, 1, {}, false, {}, collector});
    process.holdings.grown.emplace_back().id = HolderId{1};
    return gather_figures(process).sites.back().is_placeholder;
  };
  EXPECT_TRUE(has_placeholder({}));
  EXPECT_FALSE(has_placeholder(Address(8)));
}

TEST(Verdict, AnOwnerMayGrowBySizesThatHaveNoSampleIfNoOtherOwnerExplainsThem) {
  Watched process;
  keep_evenly(process, 1);
  const auto rate_if_another_grew_by = [&](std::int64_t bytes) {
    const auto count = [&](Evidence& evidence) {
      evidence.owners = {{OwnerKind::holder, HolderGrowth{208'000, nominal_size(100), true}},
                         {OwnerKind::holder, HolderGrowth{bytes, 5000, true}}};
      evidence.counts = {.last_at = evidence.now,
                         .first_at = Seconds(0),
                         .last = {{size_class_of(100), 104e3}, {size_class_of(5000), 104e3}}};
    };
    return process.judged(count).at(0).growth_bytes_per_second;
  };
  EXPECT_NEAR(rate_if_another_grew_by(0), 20'000, 200);
  EXPECT_NEAR(rate_if_another_grew_by(104'000), 10'000, 200) << "blocks have only changed hands";
}

TEST(Verdict, ACacheThatHasSlowedByAThirdIsLevellingOff) {
  int levelling = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Watched process;
    std::mt19937_64 random(seed);
    std::vector<bool> is_filled(4000);
    for (std::uint64_t turn = 0; turn < 1900; ++turn) {
      const std::uint64_t slot = random() % is_filled.size();
      if (!is_filled[slot])
        process.accept(Seconds(watched_seconds * static_cast<double>(turn) / 1900),
                       Allocated{Address((slot + 1) << 12), 4000, 1, {}});
      is_filled[slot] = true;
    }
    levelling += process.judged().at(0).reason == Reason::levelling_off ? 1 : 0;
  }
  EXPECT_GE(levelling, 90);
}

TEST(Verdict, ALeakWhoseLoadDropsOnceIsStillGrowing) {
  for (const double moment : {3.0, 4.5, 5.5, 7.0}) {
    Watched process;
    double time = 0;
    for (std::uint64_t block = 1; (time += time < moment ? 0.005 : 0.007) < watched_seconds;
         ++block)
      process.accept(Seconds(time), Allocated{Address(block << 12), 100, 1, {}});
    EXPECT_EQ(process.judged().at(0).verdict, Verdict::growing) << moment;
  }
}

TEST(Verdict, ABufferFromBeforeTheAttachHasGrownOnlyByWhatWasAdded) {
  Watched process;
  for (std::uint64_t step = 1; step < 1000; ++step) {
    process.accept(Seconds(watched_seconds * static_cast<double>(step) / 1000),
                   Allocated{Address(4096), 100'000'000 + step * 10'000, 1, {}});
  }
  const Report::Site site = process.beside_growth_of(10e6);
  EXPECT_EQ(site.verdict, Verdict::growing);
  EXPECT_NEAR(site.growth_bytes_per_second, 1e6, 2e4);
}

// With collections far apart, garbage makes the process grow, and most of a cache has survived one.
TEST(Verdict, ACollectedCacheWhoseFirstEntriesAreGoneIsNoLeak) {
  const auto verdict = [](std::uint64_t first_entries_freed) {
    Watched process;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      process.accept(Seconds(watched_seconds * static_cast<double>(block) / 1000),
                     Allocated{Address(block << 12), 2000, 1, {}, false, {}, Address(8)});
    }
    for (std::uint64_t block = 1; block <= first_entries_freed; ++block)
      process.accept(Seconds(watched_seconds), Freed{Address(block << 12)});
    process.accept(Seconds(watched_seconds), Collected{Address(8), Seconds(watched_seconds * 0.6)});
    return process.beside_growth_of(30e6).verdict;
  };
  EXPECT_EQ(verdict(0), Verdict::growing);
  EXPECT_EQ(verdict(200), Verdict::undecided);
}

// Nothing of the first line is freed, which is also how a cache looks until its first turnover.
TEST(Verdict, AmongMuchGarbageALineIsJudgedFromTheFourthCollectionOn) {
  const auto judged = [](int collections, std::uint64_t garbage_size) {
    Watched process;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      const Seconds time(watched_seconds * static_cast<double>(block) / 1000);
      process.accept(time,
                     Allocated{Address(block << 20), 900, 1, StackId{0}, false, {}, Address(8)});
      if (block < 600) continue;
      process.accept(
          time,
          Allocated{
              Address((block << 20) + 4096), garbage_size, 1, StackId{1}, false, {}, Address(8)});
    }
    for (int count = 0; count < collections; ++count)
      process.accept(Seconds(watched_seconds),
                     Collected{Address(8), Seconds(watched_seconds * 0.5)});
    const Report::Site site = process.beside_growth_of(100e6);
    return std::pair(site.verdict, site.reason == Reason::awaiting_collection);
  };
  EXPECT_EQ(judged(3, 250'000), std::pair(Verdict::undecided, true));
  EXPECT_EQ(judged(4, 250'000), std::pair(Verdict::growing, false));
  EXPECT_EQ(judged(1, 1000), std::pair(Verdict::growing, false));
}

// A generational collector leaves a cache's old entries until its next major collection.
TEST(Verdict, TheProcessHasToShowALinesGrowthSinceTheLastCollectionToo) {
  const auto verdict = [](double process_growth) {
    Watched process;
    for (std::uint64_t block = 1; block < 1000; ++block) {
      process.accept(Seconds(watched_seconds * static_cast<double>(block) / 1000),
                     Allocated{Address(block << 12), 400, 1, {}, false, {}, Address(8)});
    }
    process.accept(Seconds(watched_seconds), Collected{Address(8), Seconds(watched_seconds * 0.3)});
    return process.beside_growth_of(process_growth).verdict;
  };
  EXPECT_EQ(verdict(170e3), Verdict::undecided);
  EXPECT_EQ(verdict(450e3), Verdict::growing);
}

TEST(Verdict, AResidentRateHasTheOverheadOfTheBlocksThatAreKept) {
  Watched process;
  for (std::uint64_t block = 1; block < 20'000; ++block) {
    const Seconds time(watched_seconds * static_cast<double>(block) / 20'000);
    const bool is_kept = block % 20 == 0;
    process.accept(time, Allocated{Address(block << 12), is_kept ? 56U : 4U, 1, {}});
    if (!is_kept) process.accept(time, Freed{Address(block << 12)});
  }
  EXPECT_NEAR(process.judged().at(0).resident_growth(), 100 * 64, 100);
}

TEST(Verdict, RatesCentreOnTheTruth) {
  double sum = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Watched process;
    sum += watch({1000, 0.02, never}, process, seed).growth_bytes_per_second;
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
