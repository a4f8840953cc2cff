#pragma once

#include "holders/graph.h"
#include "scan/process_image.h"

namespace heapspy {

// Where the blocks of one size point, by the word at one offset. A list that leads all over the
// heap would take a system call for each of its nodes, so once it has cost as much as a pass over
// the heap does, one pass reads all such links.
class LongChains {
 public:
  using Cell = BlockIndex::Cell;
  struct Link {
    std::uint64_t block_size = 0;
    std::uint64_t offset = 0;
  };

  LongChains(const ProcessImage& image, const BlockIndex& index, const ScanProgress& progress)
      : image_(image), index_(index), progress_(progress) {}

  // A block that such a link led to has had to be read for itself.
  void note_read() { ++reads_; }
  // Whether `next` can be asked about this link.
  bool knows(Link link);
  // Absent unless it is the start of another cell of that size.
  Node next(Cell cell) const { return next_[cell]; }

 private:
  // glibc may give a block 16 bytes more.
  bool fits(std::uint64_t size) const { return size + 16 - link_.block_size <= 32; }
  void read_links();

  const ProcessImage& image_;
  const BlockIndex& index_;
  const ScanProgress& progress_;
  std::uint64_t reads_ = 0;
  std::uint64_t occupied_bytes_ = 0;
  Link link_;
  LargeArray<Node> next_;
};

}  // namespace heapspy
