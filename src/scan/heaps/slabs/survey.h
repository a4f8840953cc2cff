#pragma once

// jemalloc, tcmalloc, mimalloc and musl all cut memory into slabs of equal slots, and describe each
// slab in a record. Each one's reader tells a SlabSurvey what its records say. What follows from
// that is the same for all: see walker.h.

#include <functional>
#include <optional>
#include <vector>

#include "scan/heaps/slabs/record_reader.h"

namespace heapspy {

// The slots of one slab. A large block is a slab with one.
struct Slots {
  Slots(Address its_first, std::uint64_t its_size, std::uint64_t count)
      : first(its_first), size(its_size), is_free(count) {}

  // Marks the slots on a list as free, and returns how many. Empty if it strays or meets itself.
  std::optional<std::size_t> free_list(const MemoryReader& memory, Address head);

  Address first;
  std::uint64_t size;
  std::vector<bool> is_free;
  bool may_link_inside = false;  // A list may point into a slot, and not only to its start.
};

// All that is known about a heap of slabs.
struct SlabHeap {
  struct Slab {
    Address first;
    std::uint64_t slot_size;
    std::uint32_t slot_count;
    std::uint32_t first_bit;  // In `is_free`.

    AddressRange range() const { return {first, first + slot_size * slot_count}; }
  };

  std::vector<Slab> slabs;
  std::vector<bool> is_free;
  // The allocator's memory for blocks. What is in no slab there is free.
  std::vector<AddressRange> regions;
  std::vector<AddressRange> left_out;  // Of those, because its record could not be trusted.
  std::vector<AddressRange> records;
  std::vector<Address> cached;        // Free blocks that their slabs count as in use.
  std::vector<Address> maybe_cached;  // Or in use again. They are not counted, and are roots.
  std::vector<Address> own_blocks;    // Blocks that are the allocator's own records.
  std::vector<Address> held;          // Blocks that the allocator may have in hand. They are roots.

  // Where a block does not fill its slot. It is empty if the slot holds something else.
  AddressRange (*block_in_slot)(MemoryWindow&, AddressRange slot) = nullptr;
  std::uint8_t overhead = 0;  // At the end of each block.

  std::uint64_t broken_records = 0;
  bool has_skipped_records = false;  // They could not be read, and may have been changing.
  bool is_unknown = false;           // In a way that its records do not show.
};

class SlabSurvey {
 public:
  explicit SlabSurvey(const ProcessImage& its_image);

  // Calls `read`, which adds what a record describes, and returns false if the record contradicts
  // itself. A running process may have been changing it, so it is then read again. False if that
  // never helps: the caller has to leave that memory out.
  bool examine(AddressRange record, const std::function<bool()>& read);
  // For `read` to return if its record is no longer there, which only a running process can cause.
  bool skip_record() {
    heap.has_skipped_records = true;
    return image.is_running;
  }
  // False if the slab cannot be there.
  bool add_slab(Address record, const Slots& slots);
  void add_region(AddressRange range);

  // Counts the blocks on a free list as cached. `is_whole` is given the list as it was found. If
  // that fails, its head is held instead, which reaches the rest. Call it after the last region.
  void add_cached_list(Address head_field,
                       const std::function<bool(const std::vector<Address>&)>& is_whole);
  // The same regions, as a set.
  const RangeSet& regions();

  // Whether a stopped thread may be in the allocator, and at work on something in the range.
  bool is_in_hand(AddressRange range) const;

  const ProcessImage& image;
  RecordReader memory{image};
  SlabHeap heap;

 private:
  bool is_mapped(AddressRange range) const;
  std::optional<std::vector<Address>> follow(Address head);

  std::vector<Address> words_in_hand_;  // Sorted.
  std::optional<RangeSet> regions_;
  int naps_ = 0;
  std::uint64_t links_followed_ = 0;
};

}  // namespace heapspy
