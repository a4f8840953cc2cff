#include "holders/ownership.h"

#include <algorithm>
#include <array>
#include <deque>

#include "holders/dominators.h"

namespace heapspy {
namespace {

class OwnerSearch {
 public:
  OwnerSearch(const HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress)
      : graph_(graph), index_(index), progress_(progress), ranks_(graph.size()) {
    result_.links.resize(graph.size());
    result_.order.reserve(graph.size());
  }

  Ownership run() && {
    for (const HeapGraph::RootNode& root : graph_.roots()) {
      take(root.node, {root.node, root.route, Hold::sole}, root.rank);
      spread();
    }
    // The pointer that should have held these lies in something that no root leads to.
    for (auto list = put_off_.rbegin(); list != put_off_.rend();) {
      if (list->empty()) {
        ++list;
        continue;
      }
      const auto [node, link] = list->front();
      list->pop_front();
      if (result_.links[node].holder != absent) continue;
      take(node, link, ranks_[link.holder]);
      spread();
      list = put_off_.rbegin();
    }
    find_shared();
    return std::move(result_);
  }

 private:
  using Link = Ownership::Link;

  void take(Node node, Link link, std::uint32_t rank) {
    result_.links[node] = link;
    ranks_[node] = static_cast<std::uint16_t>(std::min<std::uint32_t>(rank, UINT16_MAX));
    result_.order.push_back(node);
  }

  // Breadth first, which gives short paths.
  void spread() {
    for (; done_ < result_.order.size(); ++done_) {
      if (done_ % (1 << 14) == 0) check_in();
      const Node from = result_.order[done_];
      graph_.for_each_edge(from, [&](const HeapGraph::Edge& edge) {
        if (graph_.is_cell(edge.to) && is_lost(index_.state(edge.to))) return;
        const Link link{from, edge.route, edge.hold};
        if (result_.links[edge.to].holder != absent) {
          if (shares(link, edge.to)) others_.emplace_back(from, edge.to);
        } else if (edge.hold == graph_[edge.to].strongest) {
          take(edge.to, link, ranks_[from]);
        } else {
          put_off_.at(raw(edge.hold)).emplace_back(edge.to, link);
        }
      });
    }
  }

  // Of two sole owners one is stale. A pointer back to a node's own holder is a link to its parent.
  bool shares(Link link, Node node) const {
    const Link first = result_.links[node];
    if (link.hold != first.hold || link.hold == Hold::sole || link.holder == first.holder)
      return false;
    return link.hold == Hold::shared ||
           (ranks_[link.holder] == ranks_[node] && result_.links[link.holder].holder != node);
  }

  void check_in() const {
    progress_("finding the holders", static_cast<double>(done_) / graph_.size());
  }

  // Most nodes have one holder and lead to no shared node. Only the rest need the search.
  void find_shared() {
    if (others_.empty()) return;
    ranks_ = {};
    constexpr std::uint32_t wanted = 0;
    LargeArray<std::uint32_t> number(graph_.size(), absent);
    for (const auto& [from, to] : others_) {
      for (const Node end : {from, to}) {
        for (Node node = end; number[node] == absent; node = result_.links[node].holder)
          number[node] = wanted;
      }
    }
    std::vector<Node> nodes = {absent};
    std::vector<Arc> arcs;
    for (const Node node : result_.order) {
      if (number[node] == absent) continue;
      const Node holder = result_.links[node].holder;
      number[node] = static_cast<std::uint32_t>(nodes.size());
      arcs.emplace_back(holder == node ? 0 : number[holder], number[node]);
      nodes.push_back(node);
    }
    std::vector<Node> other_holder(nodes.size(), absent);
    for (const auto& [from, to] : std::exchange(others_, {})) {
      arcs.emplace_back(number[from], number[to]);
      other_holder[number[to]] = from;
    }
    number = {};
    const auto dominators = find_dominators(static_cast<std::uint32_t>(nodes.size()),
                                            std::move(arcs), [this] { check_in(); });
    for (std::size_t each = 1; each < nodes.size(); ++each) {
      const Node holder = result_.links[nodes[each]].holder;
      if (holder != nodes[each] && nodes[dominators[each]] != holder)
        result_.shared.push_back({nodes[each], nodes[dominators[each]], other_holder[each]});
    }
  }

  const HeapGraph& graph_;
  const BlockIndex& index_;
  const ScanProgress& progress_;
  Ownership result_;
  LargeArray<std::uint16_t> ranks_;  // Of each node's root.
  std::size_t done_ = 0;
  std::array<std::deque<std::pair<Node, Link>>, raw(Hold::sole)> put_off_;
  std::deque<Arc> others_;
};

}  // namespace

Ownership find_ownership(const HeapGraph& graph, const BlockIndex& index,
                         const ScanProgress& progress) {
  return OwnerSearch(graph, index, progress).run();
}

}  // namespace heapspy
