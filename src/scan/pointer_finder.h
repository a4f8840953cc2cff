#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "scan/heap.h"
#include "scan/memory_window.h"
#include "scan/pointer_sieve.h"
#include "scan/roots.h"
#include "scan/target_filter.h"

namespace heapspy {

struct FoundPointer {
  BlockIndex::Cell cell;
  BlockIndex::Cell source;  // Only from `search_blocks`.
  Address where;
  Address target;
};

// Finds whatever may be a pointer to a block. Too many can only hide a leak, and too few would
// invent one, so these all count:
//   - an aligned word that points anywhere into a block, whatever tag is in its top bits;
//   - a word at any alignment that points to a block's start, as in a packed structure;
//   - 32 bits that are the address of a block's start, as in GLib's tables when the heap is low;
//   - a Python int whose value is the address of a block's start, as ctypes gives for a handle;
//   - a block's first word, if it is the link of a free list that was not recognised.
// The links of Python's garbage collector do not, nor does what is left of a pointer on a stack
// once a small int has been written over its low half.
// Only the blocks that pass its filter are sure to be found. A visit may not use the same finder.
class PointerFinder {
 public:
  using Cell = BlockIndex::Cell;
  using Visit = absl::FunctionRef<void(const FoundPointer&)>;

  // For the blocks that are unreached now.
  PointerFinder(const ProcessImage& image, const Heap& heap)
      : PointerFinder(image, heap, TargetFilter(heap.index)) {}
  PointerFinder(const ProcessImage& image, const Heap& heap, TargetFilter filter);

  // For a word that may be the first of its block.
  void in_link(std::uint64_t word, Address where, Visit visit);
  // Those that start before `count`.
  void in_bytes(ByteView bytes, std::size_t count, Address address, Words nature, Visit visit);
  // All of the range can be read.
  void in_range(AddressRange range, Words nature, Visit visit);
  void in_block(AddressRange contents, Visit visit);

  // For a piece of a sweep: the pointers that start in it, in address order. `choose` gives each
  // block's own filter, or null to pass over it, and may use the window.
  using Choose = absl::FunctionRef<const TargetFilter*(Cell, AddressRange contents)>;
  void search_blocks(AddressRange piece, Choose choose);
  const std::vector<FoundPointer>& found() const { return found_; }
  MemoryWindow& window() { return window_; }

 private:
  // What a word has to point at.
  enum class Aim : std::uint8_t { anywhere, first_page, start, start_of_no_object };
  // A word that has passed the filter. Many are looked up together, so that their cache misses
  // overlap.
  struct Suspect {
    Address target;
    Address where;
    Cell source;
    Aim aim;
  };
  struct Search {
    const TargetFilter& filter;
    Words nature = Words::plain;
    Cell source = 0;
  };

  void suspect_start(const Search& search, Address target, Address where, Aim aim = Aim::start);
  void sift_link(const Search& search, std::uint64_t word, Address where);
  void sift_word(const Search& search, ByteView bytes, std::size_t offset, std::uint64_t shifts,
                 Address address);
  void sift_bytes(const Search& search, ByteView bytes, std::size_t count, Address address,
                  std::size_t slack);
  void sift_half_words(const Search& search, ByteView bytes, Address address);
  void sift_python_ints(const Search& search, ByteView bytes, std::size_t count, Address address);
  template <typename Take>
  void sift_range(const Search& search, AddressRange range, Address limit, const Take& take);
  template <typename Take>
  void sift_block(const Search& search, AddressRange contents, AddressRange part, const Take& take);
  template <typename Take>
  void look_up_suspects(const Take& take);
  bool counts(const Suspect& suspect, BlockIndex::Place place);
  bool is_new_free_link(Address target, Address where);

  const RangeSet& occupied_;
  const BlockIndex& index_;
  const std::vector<Address>& ragged_ends_;
  const AddressRange extent_ = index_.extent();
  const PointerSieve sieve_{extent_};
  const PointerRules rules_;
  const PythonObjects* python_;
  const bool has_python_ints_;
  const HeapWalker* running_heap_;
  const TargetFilter filter_;
  MemoryWindow window_;
  AddressRange recent_;  // Occupied.
  FoundPointer last_{};
  std::vector<Suspect> suspects_;
  std::vector<FoundPointer> found_;
};

}  // namespace heapspy
