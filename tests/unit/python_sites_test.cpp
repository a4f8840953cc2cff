#include "analysis/python_sites.h"

#include <gtest/gtest.h>

namespace heapspy {
namespace {

// The owner of a site that has made so many tuples, of which the scan finds some on a free list.
OwnerKind owner_of_tuples(std::uint64_t made, std::uint64_t spare) {
  constexpr std::uint64_t size = 56;
  Observations observed({});
  observed.modules.emplace_back().runtime = RuntimeKind::python;
  for (std::uint64_t index = 1; index <= made; ++index)
    observed.accept(Seconds(1), Allocated{Address(64 * index), size, 1, {}});
  SiteFate& fate = observed.scan.emplace().sites.emplace_back();
  fate.checked_bytes = static_cast<double>(made * size);
  fate.spare_bytes = static_cast<double>(spare * size);
  fate.spare_samples = spare;
  return find_python_owners(observed).at(0);
}

TEST(PythonSites, BlocksThatAreOffTheirFreeListForAMomentAreNotKept) {
  EXPECT_EQ(owner_of_tuples(6, 2), OwnerKind::interpreter);
  EXPECT_EQ(owner_of_tuples(6, 3), OwnerKind::interpreter);
  EXPECT_EQ(owner_of_tuples(8, 3), OwnerKind::interpreter);
  EXPECT_EQ(owner_of_tuples(100, 80), OwnerKind::interpreter);
}

TEST(PythonSites, AFewSpareBlocksHideNoLeak) {
  EXPECT_EQ(owner_of_tuples(4, 0), OwnerKind::line);
  EXPECT_EQ(owner_of_tuples(8, 1), OwnerKind::line);
  EXPECT_EQ(owner_of_tuples(100, 20), OwnerKind::line);
}

}  // namespace
}  // namespace heapspy
