#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "analysis/peak_shape.h"
#include "ledger/ledger.h"

namespace heapspy {
namespace {

constexpr std::uint64_t mebibytes(std::uint64_t count) {
  return count << 20;
}

SizeChanged size_of(std::uint64_t bytes, std::uint64_t high_water = 0) {
  return {{.resident = bytes, .anonymous = bytes, .high_water = high_water}};
}

PeakLog::Peak peak_in(const Ledger& ledger) {
  return ledger.peak_log().peak().value();
}

// The allocator never gives memory back, and the size is read at random moments.
TEST(PeakLog, HasWhatEachSiteHadWhenTheMostWasLive) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    std::mt19937_64 random(seed);
    Ledger ledger;
    std::map<Address, std::pair<std::uint32_t, std::uint64_t>> blocks;
    std::vector<std::uint64_t> live(6);
    std::vector<std::uint64_t> at_peak = live;
    std::uint64_t most = 0;
    ledger.accept({}, size_of(0));
    for (std::uint32_t site = 0; site < live.size(); ++site)
      ledger.accept({}, Allocated{Address(site + 1), 0, 1, StackId{site}});
    for (int step = 1; step < 2000; ++step) {
      const Seconds now(step);
      const Address address(16 + 16 * (random() % 60));
      if (const auto freed = blocks.extract(address)) {
        live[freed.mapped().first] -= freed.mapped().second;
        ledger.accept(now, Freed{address});
      } else {
        const auto [site, size] = blocks[address] = {random() % live.size(), random() % 100'000};
        live[site] += size;
        ledger.accept(now, Allocated{address, size, 1, StackId{site}});
      }
      if (const std::uint64_t all = std::reduce(live.begin(), live.end()); all >= most)
        std::tie(most, at_peak) = std::pair(all, live);
      if (random() % 30 == 0) ledger.accept(now, size_of(most));
    }
    const PeakLog::Peak peak = peak_in(ledger);
    for (std::size_t site = 0; site < live.size(); ++site)
      ASSERT_EQ(peak.sites.at(site).bytes, at_peak[site]) << seed;
  }
}

TEST(PeakLog, CountsABlockOnceWhileItIsResized) {
  Ledger ledger;
  ledger.accept({}, size_of(mebibytes(1)));
  ledger.accept(Seconds(1), Allocated{Address(16), 1000, 1, StackId{1}});
  ledger.accept(Seconds(2), ResizeBegan{Address(16)});
  ledger.accept(Seconds(2), Allocated{Address(32), 1500, 1, StackId{1}});
  ledger.accept(Seconds(2), ResizeEnded{Address(16)});
  EXPECT_EQ(peak_in(ledger).sites.at(0).bytes, 1500);
}

TEST(PeakLog, BelievesTheKernelsMarkOnlyAsFarAsBlocksExplainIt) {
  Ledger ledger;
  ledger.accept({}, size_of(mebibytes(10), mebibytes(10)));
  ledger.accept(Seconds(1), size_of(mebibytes(10), mebibytes(500)));  // A file came and went.
  EXPECT_EQ(peak_in(ledger).resident, mebibytes(10));
  ledger.accept(Seconds(2), Allocated{Address(16), mebibytes(700), 1, StackId{1}});
  ledger.accept(Seconds(2), Freed{Address(16)});
  ledger.accept(Seconds(3), size_of(mebibytes(10), mebibytes(600)));
  EXPECT_EQ(peak_in(ledger).resident, mebibytes(600));
  EXPECT_EQ(peak_in(ledger).sites.at(0).bytes, mebibytes(700));
}

// `size_at` gives MiB, and is read every 20 ms.
Peak judged(double seconds, const std::function<double(double)>& size_at, double limit = 0) {
  constexpr double mebibyte = 1 << 20;
  PeakLog::Peak measured;
  for (int step = 0; step <= seconds * 50; ++step)
    measured.outline.record(Seconds(step / 50.0), size_at(step / 50.0) * mebibyte);
  PeakSetting setting{size_at(0) * mebibyte, size_at(seconds) * mebibyte, Seconds(seconds)};
  if (limit > 0) setting.room = limit * mebibyte;
  Peak peak;
  judge_peak(measured, setting, peak);
  return peak;
}

std::function<double(double)> sawtooth(double period, double phase) {
  return [=](double time) { return 20 + 80 * std::fmod(time / period + phase, 1); };
}

TEST(PeakShape, ASpikeKeepsItsWidthInALongWatch) {
  const Peak peak = judged(600, [](double time) {
    return (time >= 300 && time < 302 ? 400 : 100) + std::sin(time * 7);
  });
  EXPECT_EQ(peak.shape, Peak::Shape::spike);
  EXPECT_NEAR(peak.from_seconds, 300, 0.05);
  EXPECT_NEAR(peak.seconds, 2, 0.05);
}

TEST(PeakShape, ASawtoothIsACycleWhereverTheWatchCutsIt) {
  for (const double period : {0.3, 2.0, 6.5}) {
    for (const double phase : {0.0, 0.3, 0.6, 0.9})
      EXPECT_EQ(judged(15, sawtooth(period, phase)).shape, Peak::Shape::cycle) << period << phase;
  }
}

TEST(PeakShape, ASawtoothThatComesNearItsLimitIsNoRoutine) {
  EXPECT_EQ(judged(14, sawtooth(2, 0), 110).shape, Peak::Shape::spike);
}

TEST(PeakShape, AFewBriefSpikesAreSpikes) {
  const Peak peak = judged(30, [](double time) {
    return std::fmod(time, 10) > 4 && std::fmod(time, 10) < 5 ? 230 : 60;
  });
  EXPECT_EQ(peak.shape, Peak::Shape::spike);
  EXPECT_EQ(peak.times, 3U);
}

TEST(PeakShape, GrowthAndWaveringAreNoSpikes) {
  EXPECT_EQ(judged(10, [](double time) { return 50 + 5 * time; }).shape, Peak::Shape::last);
  EXPECT_EQ(judged(10, [](double time) { return 4000 + 100 * std::sin(time); }).shape,
            Peak::Shape::slight);
}

}  // namespace
}  // namespace heapspy
