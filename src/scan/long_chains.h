#pragma once

#include "scan/block_index.h"
#include "scan/heap_walker.h"
#include "scan/process_image.h"

namespace heapspy {

// Where the blocks of some sizes point, by the word at one offset. A list that leads all over the
// heap would take a system call for each of its nodes, so once it has cost as much as a pass over
// the heap does, one pass reads all such links.
class LongChains {
 public:
  using Cell = BlockIndex::Cell;
  static constexpr Cell unknown = UINT32_MAX;

  struct Link {
    std::uint64_t least_size = 0;
    std::uint64_t most_size = 0;
    std::uint64_t offset = 0;
    PointerRules rules;  // As in an allocator's list. By default, a plain pointer.
  };

  LongChains(const ProcessImage& image, const BlockIndex& index, const ScanProgress& progress)
      : image_(image), index_(index), progress_(progress) {}

  // A block that such a link led to has had to be read for itself.
  void note_read() { ++reads_; }
  // Whether `next` can be asked about a block of this size.
  bool knows(const Link& link, std::uint64_t size);
  // `unknown` unless it is the start of another block of those sizes.
  Cell next(Cell cell) const { return next_[cell]; }
  // For when a running process may have changed the links.
  void forget() { next_.clear(); }

 private:
  bool fits(std::uint64_t size) const {
    return size >= link_.least_size && size <= link_.most_size;
  }
  void read_links();

  const ProcessImage& image_;
  const BlockIndex& index_;
  const ScanProgress& progress_;
  std::uint64_t reads_ = 0;
  std::uint64_t occupied_bytes_ = 0;
  Link link_;
  LargeArray<Cell> next_;
};

}  // namespace heapspy
