#include "ledger/size_table.h"

#include <bit>

namespace heapspy {

SizeTable::Sizes SizeTable::row_for(std::uint64_t size) const {
  constexpr std::size_t most_single_sizes = 10000;
  if (size == 0 || rows_.size() < most_single_sizes || rows_.contains({size, size}))
    return {size, size};
  const std::uint64_t smallest = 1ULL << (std::bit_width(size) - 1);
  return {smallest, smallest - 1 + smallest};
}

SizeTable::Calls& SizeTable::calls(std::uint64_t size, FunctionId function) {
  return rows_[row_for(size)][function];
}

}  // namespace heapspy
