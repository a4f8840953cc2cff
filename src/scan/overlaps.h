#pragma once

#include <algorithm>
#include <vector>

#include "base/address.h"

namespace heapspy {

// Sorts the items by address, and drops each that overlaps an earlier one. Returns how many.
template <typename Item, typename RangeOf>
std::size_t drop_overlapping(std::vector<Item>& items, const RangeOf& range_of) {
  std::ranges::sort(items, {}, [&](const Item& item) { return range_of(item).start; });
  Address end;
  return std::erase_if(items, [&](const Item& item) {
    if (range_of(item).start < end) return true;
    end = range_of(item).end;
    return false;
  });
}

}  // namespace heapspy
