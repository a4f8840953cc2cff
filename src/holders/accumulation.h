#pragma once

#include "holders/elements.h"

namespace heapspy {

// Finds the points of a tree at which memory accumulates: a container, an array or a chain. One
// with few entries that each hold a far larger one, as shards do, is looked into, unless it is a
// library's.
class Accumulation {
 public:
  using Id = PathTree::Id;

  Accumulation(const HeapGraph& graph, const PathTree& tree);

  // A branch, without some of its children that are holders themselves.
  struct Point {
    Id branch;
    std::vector<Id> apart;
    std::uint64_t bytes;
  };
  // Largest first. No byte is in two.
  std::vector<Point> holders() const;
  // The one on the way to this branch, or else the branch itself.
  Id holder_of(Id branch) const;
  // How many things it collects. 0 if it is a single object.
  std::uint64_t entries_of(Id branch) const { return counts_[branch].entries; }

 private:
  struct Counts {
    std::uint64_t reached = 0;  // Nodes in it, or in the nearest branch below that has any.
    std::uint64_t entries = 0;
    std::uint64_t inner = 0;  // The most entries of a weighty container below it.
    bool is_closed = false;   // Only a field of the user's leads on from it.
    bool is_end = false;      // Nothing does.
  };

  bool collects(Id branch) const;
  bool leads_on(Id child) const;

  const PathTree& tree_;
  std::vector<Counts> counts_;
};

}  // namespace heapspy
