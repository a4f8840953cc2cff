#pragma once

#include <optional>
#include <vector>

#include "attach/memory_map.h"

namespace heapspy {

// Finds free address space that the target's heap and stack will not want to grow into.
class Placement {
 public:
  explicit Placement(const MemoryMap& map);

  // With `near`, only where a jump from anywhere in that range can reach.
  std::optional<Address> take(std::uint64_t size, std::optional<AddressRange> near = {});

 private:
  struct Gap {
    AddressRange range;
    bool from_bottom;
  };
  std::vector<Gap> gaps_;
};

}  // namespace heapspy
