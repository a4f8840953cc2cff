#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace heapspy {

// What a site's large blocks are cut into. docs/report.schema.json explains each field.
struct Pool {
  std::vector<std::uint64_t> slot_sizes;  // The commonest first.
  // The values for --alloc and --free. It has both or neither.
  std::optional<std::string> alloc;
  std::optional<std::string> free;
  bool one_size_for_all = false;  // `alloc` has a fixed size, though the slots may have several.
};

}  // namespace heapspy
