#pragma once

#include <functional>
#include <map>

#include "holders/graph.h"
#include "scan/process_image.h"

namespace heapspy {

// Finds the blocks that are linked to their like, as in lists, trees and chains of chunks, and
// gives each pointer to them its Role. It needs no types.
//
//   head -> [a] <-> [b] <-> [c] <-> [d]
//                    ^
//   recent[8] -------+
//
// Any of these pointers keeps the whole list alive. What sets the head apart is that some link
// (here `next`) never points where it does, and points to all the rest.
class Collections {
 public:
  using Links = std::uint16_t;  // A bit for each Edge::link.
  static constexpr Links all_links = UINT16_MAX;

  Collections(HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress);

  // Those that point to this block.
  Links links_to(Node member) const { return nodes_[member].links_to; }
  // Following a long list takes a cache miss for each block. So if this one's collection is large,
  // and those links lead from it to all, this visits its blocks in order of address instead, once.
  bool for_each_if_whole(Node member, Links followed, const std::function<void(Node)>& visit);

  struct Member {
    Node collection;         // One of its nodes stands for it.
    std::uint32_t size = 1;  // Of the collection that it stands for.
    Links links_to = 0;
  };
  // How many blocks of each collection each set of links points to.
  using Census = std::map<std::pair<Node, Links>, std::uint32_t>;

 private:
  LargeArray<Member> nodes_;
  Census census_;
};

// The source of the edge and its target are of one type, or have none and are of one size.
bool are_alike(const HeapGraph& graph, Node source, const HeapGraph::Edge& edge);
// Where its target points from the same place, if that is to its like.
std::optional<Node> next_by(const HeapGraph& graph, const HeapGraph::Edge& edge);

// Calls visit(node) for the block, and for each part of it that has edges of its own.
template <typename Visit>
void for_each_part(const HeapGraph& graph, Node node, const Visit& visit, bool is_whole = true) {
  visit(node);
  graph.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    // A Python object's attributes may lie in a dict.
    const bool is_part = graph.is_cell(edge.to)
                             ? is_whole && edge.route == Route::none && edge.hold >= Hold::shared &&
                                   graph.kind_of(edge.to).is_part
                             : graph[edge.to].is_inline && graph[edge.to].entries == 0;
    if (is_part) for_each_part(graph, edge.to, visit, false);
  });
}

}  // namespace heapspy
