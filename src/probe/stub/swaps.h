#pragma once

#include <array>
#include <cstdint>

namespace heapspy::stub {

// The pointers to functions that lead into an island. Fixed, like the island's header.
struct Swaps {
  struct Swap {
    std::uint64_t slot;
    std::uint64_t outer_slot;  // What the target calls through first, if that is another.
    std::uint64_t original;
    std::uint64_t entry;
  };

  // Of the module that has the slots. It may keep copies of them in its data.
  std::uint64_t code_start, code_end, data_start, data_end;
  std::uint64_t count;
  std::array<Swap, 16> swaps;
};

}  // namespace heapspy::stub
