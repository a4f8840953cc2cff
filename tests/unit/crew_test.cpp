// The scan's helpers: how many there are, and how they share the work.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <memory>

#include "attach/processor_limit.h"
#include "fuzzing.h"
#include "scan/memory_window.h"
#include "scan/sweep.h"
#include "watch/scan_threads.h"

namespace heapspy {
namespace {

// Each word has its own address. Reading a page that is not occupied fails the test.
class NumberedImage final : public ProcessImage {
 public:
  explicit NumberedImage(std::vector<AddressRange> ranges) {
    occupied = RangeSet(std::move(ranges));
    crew->hire(3);
  }

  std::size_t read_some(Address address, std::span<std::byte> into) const override {
    EXPECT_EQ(occupied.bytes_in({address, address + into.size()}), into.size());
    for (std::size_t offset = 0; offset < into.size(); offset += word_size) {
      const auto word = static_cast<MachineWord>(address.value() + offset);
      std::memcpy(&into[offset], &word, word_size);
    }
    return into.size();
  }
};

std::vector<AddressRange> ranges_with_holes() {
  return {{Address(0x100000), Address(0x480000)},
          {Address(0x481000), Address(0x482000)},
          {Address(0x900000), Address(0xc01000)}};
}

class CrewFuzz : public Fuzz {};

TEST_F(CrewFuzz, WhatIsReadAheadIsWhatWasAskedFor) {
  const NumberedImage image(ranges_with_holes());
  MemoryWindow window(image);
  for (const AddressRange range : image.occupied.ranges()) {
    for (Address at = range.start; at < range.end; at = at + word_size * (1 + below(300))) {
      ASSERT_EQ(window.word(at), at.value());
      if (below(2000) == 0) {
        ASSERT_EQ(window.word(range.start), range.start.value());
      }
    }
  }
}

TEST(Sweep, TakesEveryAddressOnceAndInOrder) {
  const NumberedImage image(ranges_with_holes());
  Address next;
  std::uint64_t bytes = 0;
  sweep(
      image, [](const char* /*stage*/, double /*share*/) {}, "",
      [] { return std::make_unique<std::uint64_t>(); },
      [&](std::uint64_t& count, AddressRange piece) { count = image.occupied.bytes_in(piece); },
      [&](std::uint64_t count, AddressRange piece) {
        EXPECT_EQ(std::exchange(next, piece.end), piece.start);
        EXPECT_LT(count, MemoryWindow::capacity);
        bytes += count;
      });
  EXPECT_EQ(next, everywhere.end);
  EXPECT_EQ(bytes, image.occupied.bytes_in(everywhere));
}

TEST(Sweep, EndsWithTheFailureOfAHelper) {
  const NumberedImage image(ranges_with_holes());
  const Address unreadable(0x300000);
  const auto read = [&](int /*worker*/, AddressRange piece) {
    if (piece.contains(unreadable)) throw ScanAbandoned("unreadable");
  };
  const auto take = [&](int /*worker*/, AddressRange piece) { EXPECT_LE(piece.end, unreadable); };
  const ScanProgress progress = [](const char* /*stage*/, double /*share*/) {};
  EXPECT_THROW(sweep(
                   image, progress, "", [] { return std::make_unique<int>(); }, read, take),
               ScanAbandoned);
}

TEST(ScanThreads, LeaveTheProcessItsShare) {
  EXPECT_EQ(threads_beside(2, 0.02), 2U);
  EXPECT_EQ(threads_beside(2, 0.6), 1U);
  EXPECT_EQ(threads_beside(16, 3.5), 12U);
  EXPECT_EQ(threads_beside(0.5, 4), 1U);
}

TEST(ScanThreads, TheTightestQuotaCounts) {
  const std::filesystem::path mount = testing::TempDir() + "heapspy-quota";
  std::filesystem::create_directories(mount / "pod/app");
  std::filesystem::create_directories(mount / "cpu,cpuacct/app");
  std::ofstream(mount / "pod/app/cpu.max") << "max 100000\n";
  std::ofstream(mount / "pod/cpu.max") << "150000 100000\n";
  std::ofstream(mount / "cpu,cpuacct/cpu.cfs_quota_us") << "-1\n";
  std::ofstream(mount / "cpu,cpuacct/app/cpu.cfs_quota_us") << "50000\n";
  std::ofstream(mount / "cpu,cpuacct/app/cpu.cfs_period_us") << "100000\n";
  const std::array mounts = {
      MountTable{"8 1 0:8 / / rw - cgroup2 none rw\n"
                 "9 1 0:9 / /cpu,cpuacct rw - cgroup none rw,cpu,cpuacct\n",
                 mount}};
  const auto quota = [&](std::string_view lines) {
    return find_processor_quota(parse_control_groups(lines, "cpu", mounts));
  };
  EXPECT_EQ(quota("0::/pod/app\n"), 1.5);
  EXPECT_EQ(quota("5:cpuset:/pod\n4:cpu,cpuacct:/app\n"), 0.5);
  EXPECT_EQ(quota("4:cpu,cpuacct:/\n"), std::nullopt);
  std::filesystem::remove_all(mount);
}

}  // namespace
}  // namespace heapspy
