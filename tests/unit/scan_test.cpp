#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "fuzzing.h"
#include "scan/scan.h"
#include "scan/sweep.h"

namespace heapspy {
namespace {

// A process made by hand: a page of globals with a main arena in it, and a heap of chunks.
class MadeUpProcess {
 public:
  static constexpr Address globals{0x10000000};
  static constexpr Address roots = globals + 0xc00;
  static constexpr Address heap = globals + 0x1000;
  static constexpr std::uint64_t large_heap = 0x120000;

  explicit MadeUpProcess(std::span<const std::uint64_t> chunk_sizes, std::uint64_t room = 0x20000)
      : heap_size(room), bytes(heap + heap_size - globals) {
    Address chunk = heap;
    for (const std::uint64_t size : chunk_sizes) {
      put(chunk + 8, size | 1);
      blocks.push_back(chunk + 16);
      chunk = chunk + size;
    }
    put(chunk + 8, (heap + heap_size - chunk) | 1);
    const Address bins = globals + 112;
    put(bins - 16, chunk.value());
    for (Address bin = bins; bin < bins + 127 * 16; bin = bin + 16) {
      put(bin, bin.value() - 16);
      put(bin + 8, bin.value() - 16);
    }
    put(bins + 2048, globals.value());
    put(bins + 2072, heap_size);
  }

  void put(Address address, std::uint64_t word) {
    std::memcpy(&bytes.at(address - globals), &word, sizeof word);
  }

  // With `before_pass` it is a running process, which calls that with 1, 2 and so on.
  struct Running {
    std::function<void(int)> before_pass;
    Seconds patience{100};
    bool sleeps = false;
  };

  ScanResult scan(const Running& running) const {
    struct Image final : ProcessImage {
      Image(ByteView contents, const Running& how)
          : memory(MadeUpProcess::globals, contents), running(how) {}
      std::size_t read_some(Address address, std::span<std::byte> into) const override {
        return memory.read_some(address, into);
      }
      void refresh() override {
        if (const int pass = refreshes++; pass > 0) running.before_pass(pass);
      }
      std::optional<std::uint64_t> sleep_mark() const override {
        return running.sleeps ? std::optional(1) : std::nullopt;
      }
      Memory memory;
      const Running& running;
      int refreshes = 0;
    } image(bytes, running);
    image.is_running = running.before_pass != nullptr;
    const AddressRange all{globals, heap + heap_size};
    image.map = {{.range = all, .readable = true, .writable = true}};
    image.occupied = RangeSet({all});
    image.globals = image.initialised_globals = RangeSet({{globals, heap}});
    ScanRequest request{.site_count = blocks.size(),
                        .sites_to_explain = std::vector<std::uint32_t>(blocks.size()),
                        .patience = running.patience};
    std::iota(request.sites_to_explain.begin(), request.sites_to_explain.end(), 0);
    for (std::uint32_t site = 0; site < blocks.size(); ++site)
      request.tracked.push_back({blocks[site], 24, 1, site});
    return scan_heap(image, request, [](const char*, double) {}).result;
  }
  ScanResult scan() const { return scan({}); }

  std::uint64_t heap_size;
  Bytes bytes;
  std::vector<Address> blocks;
};

class ScanFuzz : public Fuzz {
 protected:
  static constexpr std::size_t count = 60;

  // Returns the length of the shortest path to each block, or 0.
  std::vector<std::uint64_t> link_at_random(MadeUpProcess& model) {
    std::vector<std::vector<std::size_t>> edges(count);
    for (std::size_t holder = 0; holder < count; ++holder) {
      for (std::uint64_t word = below(3); word > 0; --word) {
        edges[holder].push_back(below(count));
        model.put(model.blocks[holder] + 8 * word,
                  model.blocks[edges[holder].back()].value() + below(24));
      }
    }
    std::vector<std::uint64_t> distances(count);
    std::deque<std::size_t> waiting = {below(count)};
    model.put(MadeUpProcess::roots, model.blocks[waiting.front()].value());
    for (distances[waiting.front()] = 1; !waiting.empty(); waiting.pop_front()) {
      for (const std::size_t held : edges[waiting.front()]) {
        if (distances[held] != 0) continue;
        distances[held] = distances[waiting.front()] + 1;
        waiting.push_back(held);
      }
    }
    return distances;
  }

  MadeUpProcess random_heap() {
    std::vector<std::uint64_t> sizes(count);
    for (std::uint64_t& size : sizes)
      size = below(20) == 0 ? 4096 + 16 * below(200) : 32 + 16 * below(40);
    return MadeUpProcess(sizes);
  }
};

TEST_F(ScanFuzz, AgreesWithASimpleSearch) {
  for (int round = 0; round < rounds() / 3; ++round) {
    MadeUpProcess model = random_heap();
    const std::vector<std::uint64_t> distances = link_at_random(model);
    const ScanResult result = model.scan();
    ASSERT_TRUE(result.is_complete);
    ASSERT_EQ(result.census.in_use_blocks, count);
    ASSERT_EQ(result.lost_blocks, std::ranges::count(distances, 0U));
    for (std::size_t block = 0; block < count; ++block) {
      std::uint64_t length = 0;
      for (const HoldingPath::Step& step :
           result.sites[block].held_by.value_or(HoldingPath{}).steps)
        length += step.chain;
      ASSERT_EQ(length, distances[block]) << "round " << round;
    }
  }
}

// An array may have more pointers than are kept, and so may the blocks after it.
TEST(DenseHeap, IsMarkedThoughItsPointersAreNotKept) {
  constexpr std::uint64_t array_size = MadeUpProcess::large_heap - 0x10000;
  MadeUpProcess model(std::array<std::uint64_t, 7>{32, 32, array_size, 32, 32, 32, 32},
                      MadeUpProcess::large_heap);
  const std::vector<Address>& blocks = model.blocks;
  for (std::uint64_t word = 0; word < array_size / 8 - 2; ++word)
    model.put(blocks[2] + 8 * word, blocks[word % 2].value());
  model.put(blocks[2] + array_size - 16, blocks[3].value());
  model.put(blocks[3], blocks[4].value());
  model.put(blocks[5], blocks[6].value());
  model.put(MadeUpProcess::roots, blocks[2].value());
  const ScanResult result = model.scan();
  EXPECT_EQ(result.lost_blocks, 2U);
  EXPECT_EQ(result.indirectly_lost_bytes, 24U);
  EXPECT_EQ(result.sites[4].lost_bytes, 0);
}

// It may lie at any alignment, and so across the border of two pieces of a sweep.
TEST(Sweep, FindsAPointerAcrossABorder) {
  const RangeSet occupied(
      {{MadeUpProcess::globals, MadeUpProcess::heap + MadeUpProcess::large_heap}});
  const Address border = cut_into_pieces(occupied).front().end;
  for (std::uint64_t before = 0; before <= 8; ++before) {
    MadeUpProcess model(std::array<std::uint64_t, 3>{32, 32, MadeUpProcess::large_heap / 2},
                        MadeUpProcess::large_heap);
    ASSERT_LT(border, model.blocks[2] + MadeUpProcess::large_heap / 4);
    model.put(MadeUpProcess::roots, model.blocks[2].value());
    model.put(border - before, model.blocks[1].value());
    EXPECT_EQ(model.scan().lost_blocks, 1U) << before;
  }
}

TEST_F(ScanFuzz, ABrokenSizeNeverLosesAHeldBlock) {
  for (int round = 0; round < rounds() / 3; ++round) {
    MadeUpProcess model = random_heap();
    const std::vector<std::uint64_t> distances = link_at_random(model);
    damage(
        std::span(model.bytes).subspan(model.blocks[below(count)] - 8 - MadeUpProcess::globals, 8),
        3);
    const ScanResult result = model.scan();
    for (std::size_t block = 0; block < count; ++block) {
      ASSERT_TRUE(distances[block] == 0 || result.sites[block].lost_bytes == 0)
          << "round " << round;
    }
  }
}

TEST_F(ScanFuzz, AnyDamageGivesAResultOrAReason) {
  int results = 0;
  for (int round = 0; round < rounds(); ++round) {
    MadeUpProcess model = random_heap();
    link_at_random(model);
    damage(std::span(model.bytes).first(round % 2 == 0 ? 0x900 : 0x4000), 40);
    model.put(MadeUpProcess::globals + 16 + 8 * below(10), model.blocks[below(count)].value() - 16);
    try {
      EXPECT_LE(model.scan().lost_bytes, model.bytes.size());
      ++results;
    } catch (const ScanAbandoned&) {
      continue;
    }
  }
  EXPECT_GT(results, rounds() / 2);
}

// Nothing points to any of its blocks. The last has a size of its own.
MadeUpProcess alike_and_one_other() {
  std::vector<std::uint64_t> sizes(20, 64);
  sizes.push_back(256);
  return MadeUpProcess(sizes);
}

TEST(RunningScan, APointerThatEvadesManyPassesStillHoldsItsBlock) {
  for (const int seen_in : {1, 3, 9, 16}) {
    MadeUpProcess model = alike_and_one_other();
    const ScanResult result = model.scan({[&](int pass) {
      model.put(MadeUpProcess::roots, pass == seen_in ? model.blocks.back().value() : 0);
    }});
    EXPECT_EQ(result.lost_blocks, 20) << seen_in;
    EXPECT_EQ(result.unchecked_blocks, 0) << seen_in;
  }
}

TEST(RunningScan, APointerToTheInsideHoldsIfItStaysOrComesAgain) {
  const auto lost_if_seen_in = [](const std::function<bool(int)>& is_seen) {
    MadeUpProcess model = alike_and_one_other();
    const auto show = [&](int pass) {
      model.put(MadeUpProcess::roots, is_seen(pass) ? model.blocks.back().value() + 48 : 0);
    };
    return model.scan({show}).lost_blocks;
  };
  EXPECT_EQ(lost_if_seen_in([](int pass) { return pass >= 4; }), 20);
  EXPECT_EQ(lost_if_seen_in([](int pass) { return pass == 5 || pass == 12; }), 20);
  EXPECT_EQ(lost_if_seen_in([](int pass) { return pass == 5 || pass == 6; }), 21);
}

TEST(RunningScan, WithoutTimeForAllPassesOnlyLossesWithManyLikeThemAreCertain) {
  MadeUpProcess model = alike_and_one_other();
  // The lone block leads to one of the others.
  model.put(model.blocks.back() + 16, model.blocks.front().value());
  const ScanResult result = model.scan({[](int) {}, Seconds::zero()});
  EXPECT_EQ(result.lost_blocks, 19);
  EXPECT_EQ(result.unchecked_blocks, 2);
}

TEST(RunningScan, AProcessThatSleepsThroughoutNeedsNoPass) {
  int passes = 0;
  const ScanResult result =
      alike_and_one_other().scan({[&](int pass) { passes = pass; }, Seconds::zero(), true});
  EXPECT_EQ(result.lost_blocks, 21);
  EXPECT_EQ(passes, 0);
}

TEST(Distances, ASizeThatLeadsToTheNextBlockDoesNotHoldIt) {
  MadeUpProcess model(std::vector<std::uint64_t>(40, 64));
  for (std::size_t held = 0; held < 40; held += 2) {
    model.put(MadeUpProcess::roots + 8 * held, model.blocks[held].value());
    model.put(model.blocks[held] + 16, 48);
  }
  EXPECT_EQ(model.scan().lost_blocks, 20);
}

TEST(Distances, NumbersThatMostlyLeadNowhereHoldNothing) {
  MadeUpProcess model(std::vector<std::uint64_t>(40, 64));
  for (std::size_t index = 0; index < 40; ++index) {
    const Address place = MadeUpProcess::roots + 8 * index;
    model.put(place, model.blocks[index] + (index % 4 == 0 ? 0 : 24) - place);
  }
  EXPECT_EQ(model.scan().lost_blocks, 40);
}

}  // namespace

}  // namespace heapspy
