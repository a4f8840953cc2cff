#pragma once

#include <span>

#include "base/holdings.h"
#include "holders/accumulation.h"

namespace heapspy {

// Puts a tree of paths into names and figures.
class Summary {
 public:
  using Id = PathTree::Id;

  Summary(const HeapGraph& graph, const BlockIndex& index, const Ownership& ownership,
          const PathTree& tree)
      : graph_(graph), index_(index), ownership_(ownership), tree_(tree) {}

  // With `contents`, each gets some of the text that it holds.
  std::vector<Holder> holders(const MemoryReader* contents, const ScanProgress& progress) const;
  // Without the branches that are too small to see.
  std::vector<HolderBranch> pruned_tree() const;
  std::vector<OpaqueField> opaque_fields() const;
  // `id` as the holder of the blocks in `branch`.
  SiteHolder as_holder(Id id, Id branch) const;
  Id holding_branch(Id branch) const { return accumulation_.holder_of(branch); }
  // Any branch as a holder, without the children that are `apart`.
  Holder describe(Id id, std::span<const Id> apart = {}) const;
  std::string type_of(Id id) const;

 private:
  bool may_hold(Node from, const HeapGraph::Edge& edge) const;
  std::optional<OpaqueField> hint_for(Id id) const;
  Id root_of(Id id) const;
  std::vector<std::uint64_t> measure_reach(std::span<const Accumulation::Point> holders,
                                           const ScanProgress& progress) const;
  std::vector<std::string> sample_text(Id holder, const MemoryReader& memory) const;

  const HeapGraph& graph_;
  const BlockIndex& index_;
  const Ownership& ownership_;
  const PathTree& tree_;
  const Accumulation accumulation_{graph_, tree_};
};

}  // namespace heapspy
