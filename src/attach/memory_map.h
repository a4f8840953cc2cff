#pragma once

#include <algorithm>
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
  std::uint64_t shared = 0;        // Of the resident bytes, those that other processes map too.
  std::uint64_t proportional = 0;  // The resident bytes, with each page split among its processes.
  bool is_device = false;
  bool is_shared_memory = false;  // Rather than a shared file.
  bool is_stack = false;          // Set by mark_stacks.

  // A fork leaves both processes with the same private pages, until one of them writes. This much
  // of what is shared cannot be a file's pages.
  std::uint64_t shared_since_fork() const {
    const std::uint64_t from_file = resident - std::min(resident, anonymous - swapped);
    return mapping.shared ? 0 : shared - std::min(shared, from_file);
  }
};

std::vector<MappingUsage> parse_mapping_usage(std::string_view text);
void mark_stacks(std::span<MappingUsage> usage);

}  // namespace heapspy
