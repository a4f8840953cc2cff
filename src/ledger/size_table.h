#pragma once

#include <map>

#include "base/event.h"

namespace heapspy {

// Blocks by size, and by the function that made or freed them. The counts are estimates, and exact
// when every block has weight 1.
class SizeTable {
 public:
  // With 64 bits of mantissa, it counts as far as an integer does, and then goes on.
  using Count = long double;

  struct Calls {
    Count allocated = 0;
    Count freed = 0;
    Count failed = 0;
    Count allocated_bytes = 0;
    Count freed_bytes = 0;
  };
  using Sizes = std::pair<std::uint64_t, std::uint64_t>;  // The smallest and the largest.
  using Row = std::map<FunctionId, Calls>;

  Calls& calls(std::uint64_t size, FunctionId function);
  // One size, or a range of them once there have been too many to list.
  Sizes row_for(std::uint64_t size) const;
  const std::map<Sizes, Row>& rows() const { return rows_; }

 private:
  std::map<Sizes, Row> rows_;
};

}  // namespace heapspy
