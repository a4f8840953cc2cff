#pragma once

#include "holders/graph.h"
#include "scan/process_image.h"

namespace heapspy {

// Which one pointer holds each node, and which nodes would outlive that one.
//
// A node goes to the strongest kind of pointer that there is to it, so an index of plain pointers
// takes nothing from the container that owns the objects. Others of that kind share it.
struct Ownership {
  struct Link {
    Link() = default;
    Link(Node its_holder, Route its_route, Hold its_hold)
        : holder(its_holder), route(its_route), hold(its_hold) {}

    Node holder = absent;  // Itself, for a root. Absent if no root leads to it.
    Route route : 28 = Route::none;
    Hold hold : 4 = Hold::stray;
  };
  struct Shared {
    Node node;
    Node dominator;  // It is freed with this one, and not with its holder. Absent if with no root.
    Node other_holder;
  };

  LargeArray<Link> links;
  LargeArray<Node> order;      // Each after its holder.
  std::vector<Shared> shared;  // In that order.
};

Ownership find_ownership(const HeapGraph& graph, const BlockIndex& index,
                         const ScanProgress& progress);

}  // namespace heapspy
