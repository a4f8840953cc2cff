#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "scan/block_index.h"
#include "scan/memory_window.h"

namespace heapspy {

// How an allocator's own pointers differ from the program's. Plain data, for the marker's sake.
struct PointerRules {
  std::uint64_t header_bytes = 0;  // The allocator may point this far before a block.
  unsigned link_shift = 63;        // A free list's link is XORed with its own address, shifted.

  Address reveal_link(Address place, std::uint64_t link) const {
    return Address(link ^ place.value() >> link_shift);
  }
  bool operator==(const PointerRules&) const = default;
};

// Knows one allocator's heap in one process. A scan walks each extent in order, and then finishes.
class HeapWalker {
 public:
  struct Layout {
    std::vector<AddressRange> extents;  // Sorted stretches of blocks and free memory.
    std::vector<AddressRange> records;  // The allocator's own, which point at blocks.
    PointerRules rules;
    bool is_complete = true;    // No extent is known to be missing.
    bool is_map_stale = false;  // But a running process has added some since its map was read.
    bool is_refused = false;    // It is not laid out in a known way, and so has no extents.
  };
  using Progress = std::function<void(Address reached)>;

  virtual ~HeapWalker() = default;

  virtual const Layout& layout() const = 0;
  // Adds the extent's cells, and to `gaps` whatever changed too fast to be walked. False, with no
  // cell added, if the extent is corrupt.
  virtual bool walk(std::size_t extent, BlockIndex& index, std::vector<AddressRange>& gaps,
                    const Progress& progress) = 0;
  // Marks cached blocks, which look as if they were in use, as free. Returns the heads of the lists
  // that its records hold, in case one could not be followed.
  virtual std::vector<Address> finish(BlockIndex& index, const ScanProgress& progress) = 0;
  // For a word that points to a header: whether it now links two pieces of free memory. What the
  // window holds may spare reading.
  virtual bool is_free_link(Address /*where*/, MemoryWindow& /*window*/) const { return false; }
  // Of what has been walked. See HeapCensus.
  virtual std::vector<std::uint64_t> block_sizes() const { return {}; }
};

struct HeapKind {
  std::string_view allocator;
  // Null if the process has no such heap. `taken` belongs to the heaps that were found before.
  std::unique_ptr<HeapWalker> (*find)(const ProcessImage&, const RangeSet& taken);
  // The heap is changed in these functions, and in unnamed ones up to so many bytes before them.
  std::span<const std::string_view> functions;
  std::uint64_t unnamed_code_bytes = 0;
  // A block can be freed and made again without a trace outside the allocator's records.
  bool frees_in_records = true;
  // It serves a runtime's small requests, and passes the others on to the process's allocator.
  bool stands_before_malloc = false;
};

std::span<const HeapKind> heap_kinds();
bool has_heap_walker(std::string_view allocator);

}  // namespace heapspy
