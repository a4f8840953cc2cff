#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <span>

#include "base/scan_result.h"
#include "scan/block_types.h"
#include "scan/reachability.h"

namespace heapspy {

// Describes how reached blocks are held. However many paths share a long chain, it is walked once.
class PathFinder {
 public:
  using Cell = BlockIndex::Cell;

  PathFinder(const BlockIndex& index, Reachability& reachability, BlockTypes& types)
      : index_(index), reachability_(reachability), types_(types) {}

  // The path of one of the blocks, from the root that holds the most of them.
  HoldingPath typical_path(std::span<const Cell> cells);

 private:
  static constexpr std::size_t shown_at_each_end = 4;

  struct Start {
    std::array<Cell, shown_at_each_end> cells{};  // From the root.
    std::uint64_t length = 0;                     // Of the whole path.
  };

  Start start_of(Cell cell);
  HoldingPath::Step describe(Cell cell);

  const BlockIndex& index_;
  Reachability& reachability_;
  BlockTypes& types_;
  absl::flat_hash_map<Cell, Start> milestones_;
};

}  // namespace heapspy
