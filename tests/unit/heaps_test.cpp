// The walkers, on the heaps of a real program: as they are, and damaged.

#ifdef MIXED_HEAP

#include <unistd.h>

#include <csignal>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "attach/child_process.h"
#include "base/descriptor.h"
#include "fuzzing.h"
#include "scan/memory_window.h"
#include "scan/paused_image.h"
#include "scan/scan.h"
#include "snapshot/live_image.h"

namespace heapspy {
namespace {

struct HeapSetting {
  std::string label;
  std::string variable;  // Of the environment.
  std::string value;
};

std::ostream& operator<<(std::ostream& stream, const HeapSetting& setting) {
  return stream << setting.label;
}

std::vector<HeapSetting> heap_settings() {
  std::vector<HeapSetting> settings = {
      {"glibc_in_pieces", "GLIBC_TUNABLES", "glibc.malloc.hugetlb=2"},
      {"jemalloc", "LD_PRELOAD", "libjemalloc.so.2"},
      {"tcmalloc", "LD_PRELOAD", "libtcmalloc_minimal.so.4"},
      {"mimalloc", "LD_PRELOAD", "libmimalloc.so"},
      {"musl", "LD_PRELOAD", MUSL_MALLOC}};
  if (const char* const newer = std::getenv("HEAPSPY_OTHER_VERSIONS")) {
    const std::string folder = std::string(newer) + "/heaps/lib/";
    settings.push_back({"newer_jemalloc", "LD_PRELOAD", folder + "libjemalloc.so.2"});
    settings.push_back({"newer_tcmalloc", "LD_PRELOAD", folder + "libtcmalloc_minimal.so.4"});
    settings.push_back(
        {"newer_mimalloc", "LD_PRELOAD", MI_OVERRIDE ":" + folder + "libmimalloc.so.3"});
    settings.push_back({"sid_mimalloc", "LD_PRELOAD",
                        std::string(newer) + "/sid/usr/lib/x86_64-linux-gnu/libmimalloc.so.3"});
  }
  return settings;
}

// tests/targets/mixed_heap.c, at rest.
class MixedHeap {
 public:
  MixedHeap(const HeapSetting& setting, long count) : child_{fork()} {
    if (raw(child_) == 0) {
      dup2(commands_.output.get(), STDIN_FILENO);
      dup2(answers_.input.get(), STDOUT_FILENO);
      setenv(setting.variable.c_str(), setting.value.c_str(), 1);
      _exit(execl(MIXED_HEAP, MIXED_HEAP, std::to_string(count).c_str(), nullptr));
    }
    answers_.input = {};
    read_line();
    commands_.input.write_all("list\n");
    std::string word;
    std::size_t live = 0;
    std::uint64_t list = 0;
    std::istringstream(read_line()) >> word >> live >> list;
    target_.emplace(child_);
    target_->modules.refresh();
    image_.emplace(*target_, LiveImage::Hooks{.check_in = [] {}});
    image_->refresh();
    const Bytes inverted = image_->read_bytes(Address(list), live * word_size);
    for (std::size_t offset = 0; offset < inverted.size(); offset += word_size)
      blocks.emplace_back(~MemoryWindow::word_at(inverted, offset));
  }
  ~MixedHeap() {
    if (raw(child_) > 0) kill(raw(child_), SIGKILL);
    collect_child(child_);
  }

  const ProcessImage& image() const { return *image_; }

  // With the bytes of each range changed by `change`.
  template <typename Change>
  ScanResult scan_with(const std::vector<AddressRange>& ranges, const Change& change) const {
    std::vector<Bytes> copies;
    copies.reserve(ranges.size());
    for (const AddressRange range : ranges)
      change(copies.emplace_back(image_->read_bytes(range.start, range.size())));
    PausedImage changed(*image_, ranges, copies);
    return scan_heap(changed, {}, [](const char*, double) {}).result;
  }

  std::vector<AddressRange> records() const {
    std::vector<AddressRange> parts;
    const RangeSet all(find_heap(*image_).records);
    for (const AddressRange range : all.ranges())
      image_->occupied.for_each_part_of(range, [&](AddressRange part) { parts.push_back(part); });
    return parts;
  }

  std::vector<Address> blocks;

 private:
  std::string read_line() const {
    std::string line;
    for (char byte = 0; read(answers_.output.get(), &byte, 1) == 1 && byte != '\n';) line += byte;
    return line;
  }

  Pipe commands_ = Pipe::create();
  Pipe answers_ = Pipe::create();
  Pid child_;
  std::optional<Target> target_;
  std::optional<LiveImage> image_;
};

class HeapFuzz : public Fuzz, public testing::WithParamInterface<HeapSetting> {};

TEST_P(HeapFuzz, EachLiveBlockIsFoundAndHardlyAnyOther) {
  const MixedHeap program(GetParam(), 200'000);
  const Heap heap = walk_heap(find_heap(program.image()), {}, [](const char*, double) {});
  ASSERT_TRUE(heap.is_complete);
  ASSERT_GT(program.blocks.size(), 100'000U);
  std::set<BlockIndex::Cell> cells;
  for (const Address block : program.blocks) {
    const auto place = heap.index.find(block);
    ASSERT_TRUE(place && is_block(heap.index.state(place->cell))) << block.value();
    // mimalloc aligns a block by handing out the inside of a larger one.
    ASSERT_TRUE(place->is_start ||
                (GetParam().label.ends_with("mimalloc") && block.value() % 32 == 0));
    ASSERT_TRUE(cells.insert(place->cell).second);
  }
  EXPECT_LT(take_census(program.image(), heap).in_use_blocks - cells.size(), cells.size() / 10'000);
}

TEST_P(HeapFuzz, RecordsThatMakeNoSenseLoseNothing) {
  const MixedHeap program(GetParam(), 2000);
  const ScanResult result = program.scan_with(program.records(), [](Bytes& bytes) {
    for (std::size_t offset = 64; offset < bytes.size(); offset += word_size) bytes[offset] ^= 0x55;
  });
  EXPECT_FALSE(result.is_complete);
  EXPECT_EQ(result.lost_bytes, 0U);
}

TEST_P(HeapFuzz, AnyDamageGivesAResultOrAReason) {
  constexpr std::uint64_t spot = 64;
  const MixedHeap program(GetParam(), 1000);
  // The records are mostly zeros. Free lists and headers lie around the blocks.
  std::vector<Address> places;
  for (const AddressRange range : program.records()) {
    const Bytes bytes = program.image().read_bytes(range.start, range.size());
    for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
      if (MemoryWindow::word_at(bytes, offset) != 0) places.push_back(range.start + offset);
    }
  }
  const int count = rounds() / 6;
  int results = 0;
  for (int round = 0; round < count; ++round) {
    std::set<Address> starts;
    for (std::uint64_t left = 1 + below(60); left > 0; --left) {
      const std::vector<Address>& pool = below(3) == 0 ? program.blocks : places;
      starts.insert((pool[below(pool.size())] - below(spot)).align_down(spot));
    }
    std::vector<AddressRange> ranges;
    for (const Address start : starts) {
      if (program.image().occupied.contains(start)) ranges.push_back({start, start + spot});
    }
    try {
      const ScanResult result = program.scan_with(ranges, [&](Bytes& bytes) { damage(bytes, 6); });
      EXPECT_LE(result.lost_bytes, result.census.in_use_bytes);
      ++results;
    } catch (const ScanAbandoned&) {
      continue;
    }
  }
  EXPECT_GT(results, count / 2);
}

INSTANTIATE_TEST_SUITE_P(Each, HeapFuzz, testing::ValuesIn(heap_settings()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace heapspy

#endif
