#include "base/range_set.h"

namespace heapspy {

RangeSet::RangeSet(std::vector<AddressRange> ranges) {
  std::ranges::sort(ranges, {}, &AddressRange::start);
  for (const AddressRange range : ranges) {
    if (range.start >= range.end) continue;
    if (ranges_.empty() || ranges_.back().end < range.start) ranges_.push_back(range);
    ranges_.back().end = std::max(ranges_.back().end, range.end);
  }
}

std::uint64_t RangeSet::bytes_in(AddressRange range) const {
  std::uint64_t bytes = 0;
  if (range.start < range.end)
    for_each_part_of(range, [&](AddressRange part) { bytes += part.size(); });
  return bytes;
}

Address RangeSet::end_of_run(Address address) const {
  const auto run = std::ranges::upper_bound(ranges_, address, {}, &AddressRange::end);
  return run != ranges_.end() && run->contains(address) ? run->end : address;
}

RangeSet RangeSet::without(const RangeSet& other) const {
  std::vector<AddressRange> rest;
  for (const AddressRange range : ranges_) {
    Address from = range.start;
    other.for_each_part_of(range, [&](AddressRange hole) {
      rest.push_back({from, hole.start});
      from = hole.end;
    });
    rest.push_back({from, range.end});
  }
  return RangeSet(std::move(rest));
}

}  // namespace heapspy
