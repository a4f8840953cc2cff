#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/ids.h"

namespace heapspy {

// One line of /proc/PID/maps.
struct Mapping {
  AddressRange range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  std::uint64_t file_offset = 0;
  std::uint64_t inode = 0;
  std::string path;

  bool operator==(const Mapping&) const = default;
};

// Sorted by address.
using MemoryMap = std::vector<Mapping>;

MemoryMap parse_memory_map(std::string_view text);
// Empty if the process has gone.
MemoryMap read_memory_map(Pid pid);
const Mapping* find_mapping(const MemoryMap& map, Address address);

}  // namespace heapspy
