#pragma once

#include "holders/type_fit.h"
#include "holders/typed_walk.h"

namespace heapspy {

// Decides between plain pointers that declare different types for one block, so that one which
// dangles gives neither its type nor a holder.
class Disputes {
 public:
  Disputes(const BlockIndex& index, HeapGraph& graph, TypedWalk& walk, TypeFit& fit,
           const ScanProgress& progress)
      : index_(index), graph_(graph), walk_(walk), fit_(fit), progress_(progress) {}

  // Drains the walk, until none is left.
  void settle();
  // Makes stray pointers of those that had given a wrong type. It takes a pass over all edges.
  void weaken_overruled();

 private:
  void settle(const TypedWalk::Dispute& dispute);

  const BlockIndex& index_;
  HeapGraph& graph_;
  TypedWalk& walk_;
  TypeFit& fit_;
  const ScanProgress& progress_;
  // The blocks whose first type was wrong, with the number of the first edge that is right.
  absl::flat_hash_map<Node, std::size_t> overruled_;
  std::uint32_t count_ = 0;
};

}  // namespace heapspy
