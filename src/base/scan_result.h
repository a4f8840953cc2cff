#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/heap_census.h"
#include "base/ids.h"
#include "base/memory_reader.h"
#include "base/notice.h"

namespace heapspy {

// The type of a block that says what it is: by a pointer to a vtable, or to a Python class.
struct BlockType {
  Address vtable;       // Null for any other block.
  std::string mangled;  // Empty without run-time type information.
  std::string name;     // Instead, of a Python class.

  auto operator<=>(const BlockType&) const = default;
};

// In the order in which a path from them says the most. Recordings have these numbers.
enum class RootKind : std::uint8_t { global, thread_local_data, stack, registers, kernel, other };

// For a root that has no name of its own.
std::string root_words(RootKind kind, int thread);

// The way from a root to a block.
struct HoldingPath {
  struct Step {
    std::uint64_t size = 0;  // Usable.
    BlockType type;
    std::uint64_t chain = 1;  // It stands for this many blocks, each holding the next.
  };

  RootKind root = RootKind::other;
  Tid thread{};
  Address address;  // Of the pointer in the root.
  std::vector<Step> steps;
};

// What has become of one site's blocks, as estimates in requested sizes.
struct SiteFate {
  double checked_bytes = 0;
  double lost_bytes = 0;
  double lost_blocks = 0;
  double indirectly_lost_bytes = 0;
  double pinned_bytes = 0;  // Resident free memory in the holes just before its blocks.
  std::optional<HoldingPath> held_by;
  std::optional<std::uint32_t> lost_through;  // The site whose lost blocks hold much of its own.
  // Lost blocks of the same size and type, beyond those that the watch accounts for.
  double older_lost_bytes = 0;
  double older_lost_blocks = 0;
  double uncollected_bytes = 0;  // In cycles that only await Python's garbage collector.
  double spare_bytes = 0;        // On Python's free lists.
  double freed_bytes = 0;        // While the scan ran.
  std::uint64_t spare_samples = 0;
  // Its growth by the count of the heap before the exit handlers ran, where that is better than
  // its samples. Otherwise 0.
  double counted_bytes_per_second = 0;
  double untouched_bytes = 0;   // In pages of its blocks that are not resident.
  std::uint64_t head_size = 0;  // Usable, of a lost block that leads to its own.
};

// Usable bytes, by size_class_of.
using BytesByClass = std::map<std::size_t, std::uint64_t>;

struct LostGroup {
  std::uint64_t size = 0;  // Usable.
  BlockType type;
  std::uint64_t blocks = 0;
  std::uint64_t indirect_blocks = 0;
  Bytes sample;  // The start of one block, if that was asked for.
};

// What lies at an address that the watch has asked about.
struct Occupant {
  Address address;
  bool is_free = false;
  std::uint64_t block_size = 0;  // 0 if it is in no block that the scan knows.
  std::optional<HoldingPath> held_by;
};

struct ScanResult {
  bool is_glibc = false;     // A walker recognised the heap of the allocator in use.
  bool is_complete = false;  // The whole heap of the allocator in use was walked.
  // These three are about what was walked.
  HeapCensus census;
  std::uint64_t lost_bytes = 0;
  std::uint64_t lost_blocks = 0;
  std::uint64_t indirectly_lost_bytes = 0;
  std::vector<LostGroup> lost_groups;  // The largest first.
  std::vector<SiteFate> sites;
  bool was_stopped = false;  // The process was held for the whole scan.
  // Nothing was seen to point to these, but the process changed too fast to confirm that.
  std::uint64_t unchecked_bytes = 0;
  std::uint64_t unchecked_blocks = 0;
  bool has_walker = false;  // heapspy knows how to walk the heap of the allocator in use.
  std::vector<Occupant> occupants;
  bool is_heap_low = false;       // Ordinary numbers look like its addresses.
  std::string refused_allocator;  // It has a heap here, in a layout that is not known.
  std::vector<Notice> notices;
  BytesByClass lost_by_class;
  Seconds walk_time{};  // From the scan's start until the heap had been walked.
  // Of the bytes in use, and of the lost ones, the part that other processes answer for, since they
  // share the pages.
  double others_bytes = 0;
  double others_lost_bytes = 0;
  std::vector<std::string_view> walked_allocators;  // The largest heap first. Not recorded.
  // Of ScanRequest::asked_about. They are sorted, and not recorded.
  std::vector<Address> lost_of_asked;
  std::vector<Address> reached_of_asked;
};

}  // namespace heapspy
