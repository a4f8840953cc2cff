#pragma once

#include <optional>
#include <vector>

#include "report/frames.h"

namespace heapspy {

// All the gets, or all the puts, that one stack has made on an object.
struct ReferenceTotal {
  Report::Stack stack;
  bool is_get = false;
  bool is_birth = false;
  std::uint64_t times = 0;
  std::uint64_t last_turn = 0;
  bool is_proven = false;  // Other objects have had this get, and been reclaimed.
};

// Pairs each put off with the get that it most likely answers, and returns the position of the get
// that is left over most often.
std::optional<std::size_t> find_unanswered_get(const Report& report, const FrameIds& ids,
                                               std::vector<ReferenceTotal> totals);

}  // namespace heapspy
