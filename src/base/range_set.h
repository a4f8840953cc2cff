#pragma once

#include <algorithm>
#include <vector>

#include "base/address.h"

namespace heapspy {

inline constexpr AddressRange everywhere{Address(), Address(~0ULL)};

// A set of addresses, as sorted ranges that do not touch.
class RangeSet {
 public:
  RangeSet() = default;
  // In any order, and they may overlap.
  explicit RangeSet(std::vector<AddressRange> ranges);

  const std::vector<AddressRange>& ranges() const { return ranges_; }
  bool contains(Address address) const { return bytes_in({address, address + 1}) != 0; }
  std::uint64_t bytes_in(AddressRange range) const;
  // The first address from this one on that is not in the set.
  Address end_of_run(Address address) const;
  RangeSet without(const RangeSet& other) const;

  template <typename Visit>
  void for_each_part_of(AddressRange range, const Visit& visit) const {
    auto next = std::ranges::upper_bound(ranges_, range.start, {}, &AddressRange::end);
    for (; next != ranges_.end() && next->start < range.end; ++next) {
      visit(AddressRange{std::max(next->start, range.start), std::min(next->end, range.end)});
    }
  }

 private:
  std::vector<AddressRange> ranges_;
};

}  // namespace heapspy
