#include "holders/ownership.h"

#include <algorithm>
#include <array>
#include <deque>

#include "holders/collections.h"
#include "holders/dominators.h"

namespace heapspy {
namespace {

class OwnerSearch {
 public:
  OwnerSearch(HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress)
      : graph_(graph), index_(index), progress_(progress), collections_(graph, index, progress) {
    const std::size_t most = graph.size() + graph.size() / 2;
    ranks_.reserve(most);
    ranks_.resize(graph.size());
    result_.links.reserve(most);
    result_.links.resize(graph.size());
    result_.order.reserve(most);
  }

  Ownership run() && {
    std::vector<HeapGraph::RootNode> roots = graph_.roots();
    std::ranges::stable_sort(roots, {}, &HeapGraph::RootNode::rank);
    for (auto root = roots.begin(); root != roots.end(); ++root) {
      take(root->node, {root->node, root->route, Hold::sole}, root->rank);
      spread();
      if (root + 1 != roots.end() && root[1].rank != root->rank) settle_opaque();
    }
    // The pointer that should have held these lies in something that no root leads to.
    for (auto list = put_off_.rbegin(); list != put_off_.rend();) {
      if (list->empty()) {
        ++list;
        continue;
      }
      const auto [from, edge] = list->front();
      list->pop_front();
      if (is_taken(edge->to)) {
        if (edge->role >= Role::head) note_other(from, *edge);
        continue;
      }
      if (edge->role == Role::none) take(edge->to, link_of(from, *edge), ranks_[from]);
      if (edge->role != Role::none) take_collection(from, *edge);
      spread();
      list = put_off_.rbegin();
    }
    find_shared();
    return std::move(result_);
  }

 private:
  using Link = Ownership::Link;
  using Edge = HeapGraph::Edge;

  static Link link_of(Node from, const Edge& edge) {
    return {from, edge.route, edge.hold, edge.is_inferred};
  }
  bool is_taken(Node node) const { return result_.links[node].holder != absent; }

  void take(Node node, Link link, std::uint32_t rank) {
    result_.links[node] = link;
    ranks_[node] = static_cast<std::uint16_t>(std::min<std::uint32_t>(rank, UINT16_MAX));
    result_.order.push_back(node);
  }

  // A pointer that only uses a collection is hardly better than a stray one, and a link that its
  // head has not followed is the best of all.
  void put_off(Node from, const Edge& edge) {
    const std::size_t list = edge.hold == Hold::stray  ? 0
                             : edge.role == Role::none ? raw(edge.hold) + 1
                             : edge.role == Role::use  ? 1
                                                       : put_off_.size() - 1;
    put_off_.at(list).emplace_back(from, &edge);
  }

  // A `void*` yields to a plain pointer of its own rank, but not to a local variable that has been
  // cast from it.
  void settle_opaque() {
    auto& list = put_off_.at(raw(Hold::opaque) + 1);
    for (; opaque_done_ < list.size(); ++opaque_done_) {
      const auto [from, edge] = list[opaque_done_];
      if (is_taken(edge->to) || graph_[edge->to].strongest > Hold::raw) continue;
      take(edge->to, link_of(from, *edge), ranks_[from]);
      spread();
    }
  }

  // Breadth first, which gives short paths.
  void spread() {
    std::vector<const Edge*> heads;
    for (; done_ < result_.order.size(); ++done_) {
      if (done_ % (1 << 14) == 0) check_in();
      const Node from = result_.order[done_];
      const Node soon = graph_.prefetch([&](std::size_t ahead) {
        return result_.order[std::min(done_ + ahead, result_.order.size() - 1)];
      });
      __builtin_prefetch(&result_.links[soon]);
      __builtin_prefetch(&ranks_[soon]);
      graph_.for_each_edge(from, [&](const Edge& edge) {
        if (graph_.is_cell(edge.to) && is_lost(index_.state(edge.to))) return;
        if (edge.role == Role::head && !graph_.step(edge.route).is_python)
          return heads.push_back(&edge);
        if (edge.role != Role::none) return meet_collection(from, edge);
        const Link link = link_of(from, edge);
        if (is_taken(edge.to)) {
          if (shares(link, edge.to)) others_.emplace_back(link, edge.to);
        } else if (graph_.is_strongest(edge)) {
          take(edge.to, link, ranks_[from]);
        } else {
          put_off(from, edge);
        }
      });
      // Edges come newest first, and of `first` and `last`, the one that is declared first is
      // wanted.
      for (; !heads.empty(); heads.pop_back()) meet_collection(from, *heads.back());
    }
  }

  void meet_collection(Node from, const Edge& edge) {
    const bool is_from_outside = edge.role >= Role::head;
    if (is_taken(edge.to)) {
      if (is_from_outside) note_other(from, edge);
    } else if (is_from_outside && edge.role != Role::use && edge.role != Role::backup) {
      take_collection(from, edge);
    } else {
      put_off(from, edge);
    }
  }

  // The nearest on the way up, within a few steps. Absent if there is none.
  Node collection_above(Node node, Node wanted = absent) const {
    constexpr int most_steps = 32;
    for (int step = 0; step < most_steps && result_.links[node].holder != node; ++step) {
      if (graph_[node].is_collection && (wanted == absent || node == wanted)) return node;
      node = result_.links[node].holder;
    }
    return absent;
  }

  // A head follows only the links that lead away from it, so that two lists which point to each
  // other stay apart.
  void take_collection(Node from, const Edge& entry) {
    const bool is_from_outside = entry.role >= Role::head;
    Node collection = is_from_outside ? absent : collection_above(from);
    if (collection == absent) {
      collection = graph_.add_node();
      graph_[collection].is_collection = true;
      graph_[collection].kind = graph_[entry.to].kind;
      result_.links.emplace_back();
      ranks_.emplace_back();
      Link link = link_of(from, entry);
      link.is_inferred |= entry.role >= Role::likely;
      take(collection, link, ranks_[from]);
      firsts_[collection] = &entry;
    }
    const Collections::Links followed =
        entry.role == Role::head ? ~collections_.links_to(entry.to) : Collections::all_links;
    const auto is_free = [&](Node node) {
      return !is_taken(node) && !(graph_.is_cell(node) && is_lost(index_.state(node)));
    };
    const auto add_unwalked = [&](Node node) {
      if (is_free(node))
        take(node, {collection, Route::none, graph_[node].strongest, !graph_[node].is_declared},
             ranks_[collection]);
    };
    if (is_from_outside && collections_.for_each_if_whole(entry.to, followed, add_unwalked)) return;
    const std::size_t first = result_.order.size();
    const auto add = [&](const Edge& edge) {
      take(edge.to, {collection, Route::none, edge.hold, edge.is_inferred}, ranks_[collection]);
    };
    add(entry);
    for (std::size_t next = first; next < result_.order.size(); ++next) {
      if (next % (1 << 14) == 0) check_in();
      for_each_link(result_.order[next], followed, [&](const Edge& edge) {
        if (is_free(edge.to)) add(edge);
      });
    }
  }

  template <typename Visit>
  void for_each_link(Node member, Collections::Links followed, const Visit& visit) const {
    for_each_part(graph_, member, [&](Node part) {
      graph_.for_each_edge(part, [&](const Edge& edge) {
        if (edge.role == Role::link && (followed >> edge.link & 1U) != 0) visit(edge);
      });
    });
  }

  // Its first step is the reverse of one of the head's, as a tail's is. Otherwise it is the head
  // of a second order among the same blocks.
  bool is_other_end(const Edge& head, const Edge& other) const {
    bool is_reverse = head.to == other.to && head.to_offset == other.to_offset;
    for_each_link(other.to, ~collections_.links_to(other.to), [&](const Edge& step) {
      for_each_link(step.to, ~collections_.links_to(head.to),
                    [&](const Edge& back) { is_reverse |= back.to == other.to; });
    });
    return is_reverse;
  }

  // What only the collection itself leads to, such as its own table of buckets, is part of it.
  void note_other(Node from, const Edge& edge) {
    constexpr std::size_t most_uses = 1 << 16;
    const Node collection = result_.links[edge.to].holder;
    const Link first = result_.links[collection];
    const bool is_same_field = edge.route == first.route &&
                               graph_[from].kind == graph_[first.holder].kind &&
                               (from == first.holder || graph_[from].kind != BlockKind::none);
    if (edge.hold <= Hold::guessed || is_same_field || result_.uses.size() == most_uses) return;
    const Node place = graph_[from].kind != BlockKind::none ? 0 : from;
    const auto [known, is_new] = use_of_.try_emplace({collection, place, edge.route}, absent);
    if (is_new && collection_above(from, collection) == absent) {
      const bool is_second_head =
          edge.role == Role::index || edge.role == Role::backup ||
          (edge.role == Role::head && !is_other_end(*firsts_.at(collection), edge));
      if (is_second_head && (edge.hold >= Hold::shared || ranks_[from] <= ranks_[collection])) {
        others_.emplace_back(link_of(from, edge), collection);
      } else if (from != first.holder || edge.role == Role::use) {
        known->second = static_cast<std::uint32_t>(result_.uses.size());
        result_.uses.push_back({collection, link_of(from, edge)});
      }
    }
    if (known->second != absent) ++result_.uses[known->second].pointers;
  }

  // Of two sole owners one is stale. A pointer back to a node's own holder is a link to its parent.
  bool shares(Link link, Node node) const {
    const Link first = result_.links[node];
    if (link.hold != first.hold || (link.is_inferred && !first.is_inferred) ||
        link.hold == Hold::sole || link.holder == first.holder)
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
    for (const auto& [link, to] : others_) {
      for (const Node end : {link.holder, to}) {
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
    std::vector<Link> other(nodes.size());
    for (const auto& [link, to] : std::exchange(others_, {})) {
      arcs.emplace_back(number[link.holder], number[to]);
      other[number[to]] = link;
    }
    number = {};
    const auto dominators = find_dominators(static_cast<std::uint32_t>(nodes.size()),
                                            std::move(arcs), [this] { check_in(); });
    for (std::size_t each = 1; each < nodes.size(); ++each) {
      const Node holder = result_.links[nodes[each]].holder;
      // Two fields of one structure may share a collection.
      const bool has_two_heads = graph_[nodes[each]].is_collection && other[each].holder != absent;
      if (holder != nodes[each] && (nodes[dominators[each]] != holder || has_two_heads))
        result_.shared.push_back({nodes[each], nodes[dominators[each]], other[each]});
    }
  }

  HeapGraph& graph_;
  const BlockIndex& index_;
  const ScanProgress& progress_;
  Collections collections_;
  Ownership result_;
  LargeArray<std::uint16_t> ranks_;  // Of each node's root.
  std::size_t done_ = 0;
  std::size_t opaque_done_ = 0;
  std::array<std::deque<std::pair<Node, const Edge*>>, raw(Hold::sole) + 2> put_off_;
  std::deque<std::pair<Link, Node>> others_;
  absl::flat_hash_map<Node, const Edge*> firsts_;  // The pointer that holds each collection.
  absl::flat_hash_map<std::tuple<Node, Node, Route>, std::uint32_t> use_of_;
};

}  // namespace

Ownership find_ownership(HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress) {
  return OwnerSearch(graph, index, progress).run();
}

}  // namespace heapspy
