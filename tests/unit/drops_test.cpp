#include <gtest/gtest.h>

#include <random>
#include <set>

#include "analysis/exit_statement.h"
#include "drops/block_starts.h"
#include "drops/shared_values.h"
#include "drops/ties.h"
#include "fuzzing.h"

namespace heapspy {
namespace {

// The branch is on line 1.
std::optional<int> statement_in(const std::vector<std::string>& source, std::set<int> taken,
                                std::set<int> other) {
  return find_exit_statement({1, std::move(taken), std::move(other)}, [&](int line) {
    return std::cmp_less_equal(line, source.size()) ? source.at(line - 1) : "";
  });
}

TEST(BlockStarts, AreThoseOfTheLiveBlocksWithinAHeader) {
  std::mt19937_64 random(1);
  // Few places, at the borders of pages that push each other out of the cache.
  const auto any_word = [&] {
    return Address((1 + random() % 3) * (32 << 20) + (random() % 32 - 16) * word_size);
  };
  BlockStarts starts;
  std::set<Address> live;
  for (int round = 0; round < 20'000; ++round) {
    const Address changed = any_word();
    if (random() % 4 == 0) {
      starts.add(changed);
      live.insert(changed);
    } else {
      starts.remove(changed);
      live.erase(changed);
    }
    const Address word = any_word();
    const auto after = live.upper_bound(word);
    const bool is_near = after != live.begin() && word - *std::prev(after) <= 16;
    ASSERT_EQ(starts.start_near(word + random() % word_size),
              is_near ? *std::prev(after) : Address());
  }
}

TEST(ExitStatement, IsTheReturnUnderTheBranchOnlyOnTheSideThatIsTaken) {
  const std::vector<std::string> source{"if (!valid) {", "log();", "return -1;", "}", "use();"};
  EXPECT_EQ(statement_in(source, {2}, {5}), 3);
  EXPECT_EQ(statement_in(source, {40}, {5}), 3);  // It has gone straight to a shared way out.
  EXPECT_EQ(statement_in(source, {5}, {2}), std::nullopt);
}

TEST(ExitStatement, IsNotLookedForPastTheEndOfTheIf) {
  EXPECT_EQ(statement_in({"if (a) {", "log();", "}", "return 0;"}, {2}, {4}), std::nullopt);
  EXPECT_EQ(statement_in({"if (a) log();", "return 0;"}, {1}, {9}), std::nullopt);
  EXPECT_EQ(statement_in({"if (a) {", "returned = 1;", "}"}, {2}, {4}), std::nullopt);
}

std::vector<Bytes> blocks_like(const Bytes& block) {
  return std::vector(8, block);
}

TEST(SharedValues, HaveAFlagThatFreedBlocksLackAndNeverText) {
  const auto values =
      find_shared_values(blocks_like({'k', 7, 1, 'x'}), blocks_like({'f', 7, 0, 'x'}), {});
  ASSERT_EQ(values.size(), 1U);
  EXPECT_EQ(std::tuple(values[0].offset, values[0].value, values[0].freed_value),
            std::tuple(2U, 1U, 0U));
}

TEST(SharedValues, HaveACountWhoseLastPutStoresNothing) {
  const std::vector<Bytes> blocks = blocks_like({1, 0, 0, 0});
  EXPECT_TRUE(find_shared_values(blocks, blocks, {}).empty());
  const auto values = find_shared_values(blocks, blocks, {0});
  ASSERT_EQ(values.size(), 1U);
  EXPECT_TRUE(values[0].is_count);
}

// One block in `one_in` is kept. Those and the others pass an exit with these chances.
std::optional<Ties::Match> match_of(unsigned seed, int one_in, double if_kept, double if_healthy) {
  constexpr int count = 600;
  std::mt19937 random(seed);
  const auto happens = [&](double chance) { return std::bernoulli_distribution(chance)(random); };
  FollowedBlocks blocks{Seconds(1e-4)};
  Ties ties;
  for (int index = 0; index < count; ++index) {
    const Address address(0x100000 + std::uint64_t{64} * index);
    const Seconds birth(index * 1e-3);
    const FollowedBlocks::Id id = blocks.add({.address = address, .size = 48, .time = birth});
    const bool is_kept = happens(1.0 / one_in);
    if (happens(is_kept ? if_kept : if_healthy))
      ties.add(FollowedBlocks::Sighting{id, birth + Seconds(5e-5)});
    if (!is_kept) blocks.free(address, birth + Seconds(1e-4));
  }
  blocks.advance(Seconds(2));
  const std::array windows{Window{.end = Seconds(2)}};
  return ties.match(blocks, windows, blocks.kept_share());
}

TEST(Ties, AnExitThatHasNothingToDoWithTheLeakIsNeverMatched) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    for (const int one_in : {2, 10, 100}) {
      for (const double chance : {0.01, 0.1, 1.0})
        EXPECT_FALSE(match_of(seed, one_in, chance, chance)) << seed << ' ' << one_in;
    }
  }
}

TEST(Ties, AnExitIsMatchedOnlyIfMostKeptBlocksAndFewOthersTakeIt) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    EXPECT_DOUBLE_EQ(match_of(seed, 10, 1, 0).value_or(Ties::Match{}).support.share, 1);
    EXPECT_NEAR(match_of(seed, 5, 0.75, 0).value_or(Ties::Match{}).support.share, 0.75, 0.2);
    EXPECT_FALSE(match_of(seed, 5, 0.25, 0));
    EXPECT_FALSE(match_of(seed, 10, 1, 0.1));
  }
}

// Ten hits, at 1 s, each with the address of a block that was freed at 0.5 s.
Ties::Standing standing_after_frees(Seconds followed_for) {
  FollowedBlocks blocks{Seconds(1e-4)};
  Ties ties;
  const Memory nothing({}, {});
  for (std::uint64_t index = 0; index < 10; ++index) {
    const Address address(0x100000 + 64 * index);
    blocks.add({.address = address, .size = 48, .time = Seconds(0.499)});
    blocks.free(address, Seconds(0.5));
    blocks.advance(Seconds(1));
    BreakpointHit hit{.time = Seconds(1)};
    hit.registers.values.at(Registers::result) = address.value();
    ties.add({hit, {}, 0, nothing}, {.followed_for = followed_for}, blocks);
  }
  return ties.standing(blocks, 1, convincing_blocks);
}

TEST(Ties, AFreedAddressSaysNothingAfterAGapInWhichItMayHaveBeenUsedAgain) {
  EXPECT_EQ(standing_after_frees(Seconds(0.9)), Ties::Standing::refuted);
  EXPECT_EQ(standing_after_frees(Seconds(0.1)), Ties::Standing::unseen);
}

TEST(DropEvidence, TheCountsOfAFewKeptObjectsAreNoAnswer) {
  DropEvidence evidence{.histories = {{.freed = 59}, {.kept = 2}}};
  EXPECT_FALSE(evidence.has_enough_histories());
  evidence.histories.push_back({.kept = 3});
  EXPECT_TRUE(evidence.has_enough_histories());
}

}  // namespace
}  // namespace heapspy
