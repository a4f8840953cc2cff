#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace heapspy {

// One line of /proc/PID/maps.
struct Mapping {
  AddressRange range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  std::uint64_t file_offset = 0;
  std::uint64_t inode = 0;
  std::string path;

  bool operator==(const Mapping&) const = default;
};

inline std::string without_deletion_mark(std::string_view path) {
  constexpr std::string_view deleted = " (deleted)";
  if (path.ends_with(deleted)) path.remove_suffix(deleted.size());
  return std::string(path);
}

// Sorted by address.
using MemoryMap = std::vector<Mapping>;

inline const Mapping* find_mapping(const MemoryMap& map, Address address) {
  const auto found = std::ranges::upper_bound(
      map, address, {}, [](const Mapping& mapping) { return mapping.range.end; });
  return found != map.end() && found->range.contains(address) ? &*found : nullptr;
}

}  // namespace heapspy
