#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/mapping.h"

namespace heapspy {

MemoryMap parse_memory_map(std::string_view text);
// Empty if the process has gone.
MemoryMap read_memory_map(Pid pid);

// One entry of /proc/PID/smaps.
struct MappingUsage {
  Mapping mapping;
  std::uint64_t resident = 0;
  std::uint64_t anonymous = 0;  // Resident or swapped out, or in huge pages that Rss leaves out.
  std::uint64_t swapped = 0;
  bool is_device = false;
  bool is_shared_memory = false;  // Rather than a shared file.
  bool is_stack = false;          // Set by mark_stacks.
};

std::vector<MappingUsage> parse_mapping_usage(std::string_view text);
void mark_stacks(std::span<MappingUsage> usage);

}  // namespace heapspy
