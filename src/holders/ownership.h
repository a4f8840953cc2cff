#pragma once

#include "holders/graph.h"
#include "scan/process_image.h"

namespace heapspy {

// Which one pointer holds each node, and which nodes would outlive that one.
//
// A node goes to the strongest kind of pointer that there is to it, so an index of plain pointers
// takes nothing from the container that owns the objects. Others of that kind share it. Blocks that
// are linked to each other get one node between them, which their head holds.
struct Ownership {
  struct Link {
    Link() = default;
    Link(Node its_holder, Route its_route, Hold its_hold, bool inferred = false)
        : holder(its_holder), route(its_route), hold(its_hold), is_inferred(inferred) {}

    Node holder = absent;  // Itself, for a root. Absent if no root leads to it.
    Route route : 24 = Route::none;
    Hold hold : 3 = Hold::stray;
    bool is_inferred : 1 = false;  // Or it is only the likeliest of a collection's heads.

    bool is_guess() const { return hold <= Hold::guessed || is_inferred; }
  };
  struct Shared {
    Node node;
    Node dominator;  // It is freed with this one, and not with its holder. Absent if with no root.
    Link other;
  };
  // Declared pointers of one field into a collection that they do not hold.
  struct Use {
    Node collection;
    Link first;
    std::uint64_t pointers = 0;
  };

  LargeArray<Link> links;
  LargeArray<Node> order;      // Each after its holder.
  std::vector<Shared> shared;  // In that order.
  std::vector<Use> uses;
};

Ownership find_ownership(HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress);

}  // namespace heapspy
