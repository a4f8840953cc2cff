#pragma once

#include <optional>
#include <vector>

#include "scan/pointer_finder.h"
#include "scan/roots.h"

namespace heapspy {

// Marks a heap's blocks as reached or lost, and remembers by which path.
//
// Reading each block when it is reached would take a system call for each. So the heap is read
// once, in order, for its pointers. They are kept until there are twelve for each cell of the
// heap; the blocks after that are read when they are reached.
class Reachability {
 public:
  using Cell = BlockIndex::Cell;

  // Marks what the roots reach.
  Reachability(const ProcessImage& image, Heap& heap, const ScanProgress& progress);
  // Marks what one more pointer reaches, and calls visit(cell) for each of those blocks.
  void mark_from(const HiddenPointer& pointer, const std::function<void(Cell)>& visit);
  // Gives a state to these unreached blocks, and to the unreached ones that they lead to.
  void spread_state(std::span<const Cell> cells, CellState state);
  // Whatever is still unreached.
  void mark_lost();

  // The block from which this one was first reached. Empty if a root points to it.
  std::optional<Cell> holder_of(Cell cell) const {
    return holders_[cell] < index_.size() ? std::optional(holders_[cell]) : std::nullopt;
  }

  struct Origin {
    RootKind kind = RootKind::other;
    Tid thread{};
    Address address;
  };
  // For a block that a root points to.
  Origin origin_of(Cell cell);

  // The directly lost block through which a lost one was lost.
  Cell leader_of(Cell cell);

 private:
  void read_edges();
  void mark_from_roots();
  bool reach(Cell cell, Cell holder, std::vector<Cell>& waiting);
  void for_each_pointer(const Root& root, PointerFinder::Visit visit);
  template <typename Visit>
  void for_each_edge(Cell cell, const Visit& visit);
  bool may_have_edges(Cell cell) const {
    return cell >= first_not_kept_ || edge_ends_[cell + 1] != edge_ends_[cell];
  }
  void sort_level();
  template <typename Visit>
  void spread(std::vector<Cell>& waiting, const Visit& visit);
  void set_holder(Cell cell, Cell holder);
  void note_progress(std::uint64_t work);

  const ProcessImage& image_;
  const Heap& heap_;
  BlockIndex& index_;
  const ScanProgress& progress_;
  const TargetFilter filter_{index_};
  PointerFinder finder_{image_, heap_, filter_};
  LargeArray<Cell> edges_;
  LargeArray<std::uint32_t> edge_ends_;  // Of each cell's edges, after a 0.
  Cell first_not_kept_ = 0;
  std::vector<Cell> level_;  // The cells whose edges are being followed.
  // A cell, or past the cells, an index into `fruitful_roots_`.
  LargeArray<Cell> holders_;
  std::vector<Root> fruitful_roots_;
  std::uint64_t marked_ = 0;
  std::uint64_t work_since_report_ = 0;
};

}  // namespace heapspy
