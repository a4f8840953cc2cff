#include "ledger/ledger.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "base_arch/registers.h"

namespace heapspy {
namespace {

double live_bytes(const Ledger& ledger, StackId stack) {
  for (const Ledger::Site& site : ledger.sites()) {
    if (site.stack == stack) return site.live.bytes;
  }
  return 0;
}

// The simplest thing that could be right: who owns each heap address, and each page.
class Model {
 public:
  void act(std::mt19937_64& random, Ledger& ledger, Seconds time) {
    const auto below = [&](std::uint64_t limit) { return random() % limit; };
    const auto emit = [&](const Event& event) { ledger.accept(time, event); };
    const Address block(16 + 16 * below(40));
    const std::uint64_t size = below(1000);
    const std::uint64_t thread = below(3);
    const StackId stack{static_cast<std::uint32_t>(below(4))};
    const std::uint64_t page = 100 + below(40);
    const std::uint64_t pages = 1 + below(8);
    switch (below(6)) {
      case 0:
        emit(Allocated{block, size, 1, stack});
        blocks_[block] = {stack, size};
        break;
      case 1:
        emit(Freed{block});
        blocks_.erase(block);
        break;
      case 2:
        if (resizing_.contains(thread)) break;
        emit(ResizeBegan{block, thread});
        resizing_[thread] = {block, blocks_.extract(block)};
        break;
      case 3:
        if (auto call = resizing_.extract(thread)) {
          auto& [address, old] = call.mapped();
          const bool released = blocks_.contains(address) || below(2) == 0;
          emit(ResizeEnded{address, thread, released});
          if (!released) blocks_.insert(std::move(old));
        }
        break;
      case 4:
        emit(Allocated{Address(page * page_size), pages * page_size - size, 1,
                       StackId{raw(stack) + 4}, true});
        for (std::uint64_t n = page; n < page + pages; ++n) pages_[n] = StackId{raw(stack) + 4};
        break;
      default:
        emit(Freed{Address(page * page_size), pages * page_size - size});
        pages_.erase(pages_.lower_bound(page), pages_.lower_bound(page + pages));
    }
  }

  double bytes_of(StackId stack) const {
    std::uint64_t total = 0;
    for (const auto& [address, owner] : blocks_) total += owner.first == stack ? owner.second : 0;
    for (const auto& [number, owner] : pages_) total += owner == stack ? page_size : 0;
    for (const auto& [thread, call] : resizing_) {
      if (call.second && call.second.mapped().first == stack) total += call.second.mapped().second;
    }
    return static_cast<double>(total);
  }

 private:
  using Blocks = std::map<Address, std::pair<StackId, std::uint64_t>>;
  Blocks blocks_;
  std::map<std::uint64_t, std::pair<Address, Blocks::node_type>> resizing_;
  std::map<std::uint64_t, StackId> pages_;
};

TEST(Ledger, AgreesWithASimpleModel) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    Ledger ledger;
    Model model;
    for (int step = 0; step < 500; ++step) {
      model.act(random, ledger, Seconds(step * 0.01));
      for (std::uint32_t stack = 0; stack < 8; ++stack) {
        ASSERT_EQ(live_bytes(ledger, StackId{stack}), model.bytes_of(StackId{stack}))
            << "seed " << seed << ", step " << step;
      }
    }
  }
}

TEST(Ledger, WritesOffBlocksWhoseFreeMayHaveBeenMissed) {
  Ledger ledger;
  ledger.accept({}, Allocated{Address(16), 100, 1, {}});
  ledger.accept({}, Allocated{Address(32), 10, 0.5, {}});
  ledger.accept({}, FreesMissed{{Address(16)}});
  EXPECT_EQ(ledger.sites()[0].live.bytes, 100);
  EXPECT_EQ(ledger.sites()[0].unknown_bytes, 20);
}

TEST(Ledger, ThinningIsUnbiasedAndSparesSmallSites) {
  constexpr int seeds = 40;
  double total = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    std::mt19937_64 random(seed);
    Ledger ledger;
    for (std::uint64_t n = 1; n <= 2010; ++n) {
      ledger.accept(
          {}, Allocated{Address(16 * n), n % 2 == 0 ? 10U : 190U, 1, StackId{n > 2000 ? 1U : 0U}});
    }
    const Thinned plan = ledger.plan_thinning(300, random);
    ledger.accept({}, plan);
    const std::size_t dropped = std::ranges::count(plan.changes, 0, &Thinned::Change::weight);
    EXPECT_EQ(dropped + ledger.live_samples(), 2010U);
    EXPECT_LT(ledger.live_samples(), 370U);
    EXPECT_EQ(live_bytes(ledger, StackId{1}), 1000);
    total += live_bytes(ledger, StackId{0});
  }
  EXPECT_NEAR(total / seeds, 200'000, 5000);
}

TEST(History, KeepsTrueFloorsInFewPeriodsForAWeek) {
  for (int seed = 0; seed < 10; ++seed) {
    std::mt19937_64 random(seed);
    History history;
    std::map<double, double> changes = {{-1, 0}};
    for (double time = 0.001; time < 7 * 86400;
         time *= 1 + static_cast<double>(random() % 100) / 500 + 1e-6) {
      history.record(Seconds(time), changes[time] = static_cast<double>(random() % 1000), 0);
    }
    const Series series = history.series(Seconds(7 * 86400));
    ASSERT_GE(series.points.size(), 32U);
    ASSERT_LT(series.points.size(), 64U);
    for (std::size_t index = 0; index < series.points.size(); ++index) {
      const double start = (series.period * index).count();
      double floor = 1000;
      for (auto change = std::prev(changes.lower_bound(start));
           change != changes.lower_bound(start + series.period.count()); ++change) {
        floor = std::min(floor, change->second);
      }
      EXPECT_EQ(series.points[index].floor, floor) << "seed " << seed << ", period " << index;
    }
  }
}

}  // namespace
}  // namespace heapspy
