#include "probe_arch/displaced_code.h"

#include <gtest/gtest.h>

#include "probe/jump/placement.h"

namespace heapspy {
namespace {

constexpr Address from(0x10000);
constexpr Address to(0x20000);

TEST(DisplacedCode, WidensAShortBranchAndJumpsBack) {
  // test %edi,%edi; jz +0x10; push %rbx
  const DisplacedCode moved = displace(Bytes{0x85, 0xff, 0x74, 0x10, 0x53, 0x90}, from, 5, to);
  EXPECT_EQ(moved.code, (Bytes{0x85, 0xff, 0x0f, 0x84, 0x0c, 0x00, 0xff, 0xff, 0x53, 0xe9, 0xf7,
                               0xff, 0xfe, 0xff}));
  EXPECT_EQ(moved.copy_of(from + 4), to + 8);
}

TEST(DisplacedCode, KeepsARelativeOperandOnTheSameData) {
  // cmpb $7, 0x100(%rip)
  const Bytes code = {0x80, 0x3d, 0x00, 0x01, 0x00, 0x00, 0x07};
  const Bytes moved = displace(code, from, 5, to).code;
  EXPECT_EQ(Bytes(moved.begin(), moved.begin() + 7),
            (Bytes{0x80, 0x3d, 0x00, 0x01, 0xff, 0xff, 0x07}));
  EXPECT_THROW(displace(code, from, 5, Address(1ULL << 40)), Immovable);
}

TEST(DisplacedCode, RefusesWhatWouldBehaveDifferently) {
  for (const Bytes& code : {Bytes{0x0f, 0x05}, Bytes{0xff, 0xd0}, Bytes{0xe3, 0x02}, Bytes{0x48}}) {
    EXPECT_THROW(displace(code, from, 1, to), Immovable);  // syscall; call *%rax; jrcxz; a fragment
  }
}

TEST(Placement, KeepsAwayFromTheHeapAndTheStack) {
  Placement placement(
      parse_memory_map("400000-500000 r-xp 0 0:0 1 /program\n"
                       "500000-600000 rw-p 0 0:0 0 [heap]\n"
                       "7f0000000000-7f0000200000 r-xp 0 0:0 2 /libc\n"
                       "7f0010000000-7f0010100000 rw-p 0 0:0 0 [stack]\n"));
  EXPECT_EQ(placement.take(0x1000), Address(0x7f0000201000));
  EXPECT_EQ(placement.take(0x1000, AddressRange{Address(0x400000), Address(0x500000)}),
            Address(0x3fe000));
  EXPECT_FALSE(placement.take(0x1000, AddressRange{Address(1ULL << 44), Address(1ULL << 44)}));
}

TEST(Placement, FindsRoomNearLibrariesAboveTheStack) {
  Placement placement(
      parse_memory_map("7e0000000000-7e0000100000 rw-p 0 0:0 0 [stack]\n"
                       "7f0000000000-7f0000200000 r-xp 0 0:0 2 /libc\n"
                       "ffffffffff600000-ffffffffff601000 r-xp 0 0:0 0 [vsyscall]\n"));
  EXPECT_EQ(placement.take(0x1000, AddressRange{Address(0x7f0000000000), Address(0x7f0000200000)}),
            Address(0x7effffffe000));
}

}  // namespace
}  // namespace heapspy
