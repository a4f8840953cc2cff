#pragma once

#include "base/holdings.h"
#include "holders/accumulation.h"

namespace heapspy {

// Puts a tree of paths into names and figures.
class Summary {
 public:
  using Id = PathTree::Id;

  Summary(const HeapGraph& graph, const BlockIndex& index, const PathTree& tree)
      : graph_(graph), index_(index), tree_(tree) {}

  // With `contents`, each gets some of the text that it holds.
  std::vector<Holder> holders(const MemoryReader* contents, const ScanProgress& progress) const;
  // Without the branches that are too small to see.
  std::vector<HolderBranch> pruned_tree() const;
  std::vector<OpaqueField> opaque_fields() const;
  // Of the blocks in this branch.
  SiteHolder holder_of(Id branch) const { return as_holder(holding_branch(branch), branch); }
  SiteHolder as_holder(Id id, Id branch) const;
  Id holding_branch(Id branch) const { return accumulation_.holder_of(branch); }

 private:
  Holder describe(Id id) const;
  std::string type_of(Id id) const;
  Id root_of(Id id) const;
  std::vector<std::uint64_t> measure_reach(const std::vector<Id>& holders,
                                           const ScanProgress& progress) const;
  std::vector<std::string> sample_text(Id holder, const MemoryReader& memory) const;

  const HeapGraph& graph_;
  const BlockIndex& index_;
  const PathTree& tree_;
  const Accumulation accumulation_{graph_, tree_};
};

}  // namespace heapspy
