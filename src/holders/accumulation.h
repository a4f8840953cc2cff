#pragma once

#include "holders/path_tree.h"

namespace heapspy {

// Finds the points of a tree at which memory accumulates: a container, an array or a chain. One
// with few entries that each hold a far larger one, as shards do, is looked into.
class Accumulation {
 public:
  using Id = PathTree::Id;

  Accumulation(const HeapGraph& graph, const PathTree& tree);

  // Largest first. None lies inside another.
  std::vector<Id> holders() const;
  // The one on the way to this branch, or else the branch itself.
  Id holder_of(Id branch) const;
  // How many things it collects. 0 if it is a single object.
  std::uint64_t entries_of(Id branch) const { return counts_[branch].entries; }

 private:
  struct Counts {
    std::uint64_t reached = 0;  // Nodes in it, or in the nearest branch below that has any.
    std::uint64_t entries = 0;
    std::uint64_t inner = 0;  // The most entries of a weighty container below it.
  };

  bool collects(Id branch) const;
  bool leads_on(Id child) const;

  const PathTree& tree_;
  std::vector<Counts> counts_;
};

}  // namespace heapspy
