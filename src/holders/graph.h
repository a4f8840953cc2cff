#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <deque>
#include <string>
#include <string_view>

#include "base/scan_result.h"
#include "scan/block_index.h"
#include "symbols/module.h"
#include "types/type.h"

namespace heapspy {

// Who points to what, with names.
//
//   root -> variable -> block -> container -> block -> ...
//
// A node is a cell of the block index, or past those, a part that is no block of its own: a
// variable, a container inside a block, or an object that the index does not know. An edge has a
// route: the fields that lead from the start of its source to the pointer.

using Node = std::uint32_t;
enum class Name : std::uint32_t { none };
enum class Route : std::uint32_t { none };
enum class BlockKind : std::uint32_t { none };

inline constexpr std::uint32_t absent = UINT32_MAX;

struct RouteStep {
  enum class Kind : std::uint8_t {
    variable,
    nameless_root,  // Such as a thread's stack.
    field,
    element,
    place,    // An address among a module's globals that has no symbol.
    unknown,  // Somewhere in a block, where no type has a pointer.
  };

  Route before = Route::none;
  Kind kind = Kind::unknown;
  Name text = Name::none;  // As in a path: "->sessions_", "[]".
  Name type = Name::none;
  Name field = Name::none;  // "Server::sessions_"
  Name id = Name::none;     // See HolderBranch.
  const Type* declared = nullptr;
  const Type* owner = nullptr;     // Of a field.
  bool has_arrow = false;          // It is the first field behind a pointer.
  const Module* module = nullptr;  // These two are for a place.
  std::uint64_t file_address = 0;
  RootKind root = RootKind::other;
  bool is_internal = false;  // It leads to what an interpreter keeps for itself.
  bool is_garbage = false;   // It leads to the cycles that await Python's collector.
  bool is_python = false;    // It has no declared type, and takes that of what it leads to.
  bool is_key = false;       // Of a dict.
  bool is_hidden = false;    // It stands for all the attributes whose names are data.
};

struct KindFacts {
  Name name = Name::none;  // None for a block of no known type.
  bool is_object = false;  // Rather than a container's own storage.
  bool is_text = false;
  bool is_part = false;  // Of a Python object: its bytes count for that, and it is not counted.
  bool is_box = false;   // It only wraps another object, whose type a path is given instead.
  std::uint8_t text_offset = 0;
  std::uint64_t size = 0;      // If it has no name: that of the first like it.
  const Type* type = nullptr;  // Of the block; or if it is a container's storage, of the container.
  bool is_storage = false;
};

// How sure it is what a block is. A surer claim replaces the type.
enum class Claim : std::uint8_t { none, number, loose, fitting, upheld, vtable, owned };

// What a pointer to one of a collection's blocks is to that collection. See Collections.
enum class Role : std::uint8_t {
  none,
  link,    // From one of its blocks to the next.
  inner,   // Any other from one of its blocks.
  head,    // Its links lead from there to all.
  index,   // One of many that together do so.
  backup,  // The same, where it also has a head.
  likely,  // The best there is, where the shape shows no head.
  use,
};

class HeapGraph {
 public:
  struct Edge {
    Node to = absent;
    std::uint32_t next = absent;  // From the same source.
    Route route : 24 = Route::none;
    Hold hold : 3 = Hold::stray;
    bool is_inferred : 1 = false;  // The type that has this pointer is.
    Role role : 3 = Role::none;
    std::uint16_t from_offset = 0;     // Of the pointer in its block, or `far`.
    std::uint16_t to_offset : 12 = 0;  // Less any whole pages.
    std::uint8_t link : 4 = 0;         // Which of its block's links it is.
  };
  static constexpr std::uint16_t far = UINT16_MAX;
  struct Offsets {
    std::uint64_t from;
    std::uint64_t to;
  };
  struct Facts {
    std::uint32_t first_edge = absent;
    std::uint32_t entries = 0;  // Of the container whose node it is.
    BlockKind kind : 20 = BlockKind::none;
    Claim claim : 3 = Claim::none;
    Hold strongest : 3 = Hold::stray;  // Of the edges to it.
    bool is_declared : 1 = false;      // One of the strongest is not inferred.
    bool is_rooted : 1 = false;        // Typed pointers lead to it from a variable.
    bool is_held : 1 = false;          // There is an edge to it.
    bool is_inferred : 1 = false;      // Its type was worked out, or follows from one that was.
    bool is_inline : 1 = false;        // A structure or a container inside its holder.
    // It is no block, and stands for those that it holds by no route: blocks that are linked to
    // each other, or the tasks of one function. Only the ownership leads to the former.
    bool is_collection : 1 = false;
  };
  // Roots are opened in this order. A plain pointer from a later rank does not share ownership:
  // a local variable that points to a global's object is only using it.
  struct RootNode {
    Node node;
    Route route;
    std::uint32_t rank;
  };

  // The numbers in a container that has no rule. One of them is likely to be its size.
  struct Counters {
    Node node;
    Route route;
    std::vector<std::uint64_t> values;
  };

  explicit HeapGraph(const BlockIndex& index);

  Node size() const { return static_cast<Node>(facts_.size()); }
  bool is_cell(Node node) const { return node < cells_; }
  Facts& operator[](Node node) { return facts_[node]; }
  const Facts& operator[](Node node) const { return facts_[node]; }
  std::size_t edge_count() const { return edges_.size(); }

  // These two throw ScanAbandoned past what 32 bits can number.
  Node add_node();
  void add_edge(Node from, Node to, Route route, Hold hold, Offsets offsets = {},
                bool is_inferred = false);
  template <typename Visit>
  void for_each_edge(Node from, const Visit& visit) const {
    for (std::uint32_t edge = facts_[from].first_edge; edge != absent; edge = edges_[edge].next)
      visit(edges_[edge]);
  }
  // A pass in no order of memory calls this for the nodes that are a few steps ahead of it. Each
  // step loads what the one before has the address of: the node, its first edge, and that edge's
  // target, which it returns.
  template <typename Ahead>
  Node prefetch(const Ahead& node_ahead) const {
    constexpr std::size_t step = 8;
    __builtin_prefetch(&facts_[node_ahead(3 * step)]);
    if (const std::uint32_t edge = facts_[node_ahead(2 * step)].first_edge; edge != absent)
      __builtin_prefetch(&edges_[edge]);
    const std::uint32_t edge = facts_[node_ahead(step)].first_edge;
    const Node target = edge != absent ? edges_[edge].to : 0;
    __builtin_prefetch(&facts_[target]);
    return target;
  }
  // A change of hold takes effect with `recount_holds`.
  template <typename Change>
  void change_edges(Node from, const Change& change) {
    for (std::uint32_t edge = facts_[from].first_edge; edge != absent; edge = edges_[edge].next)
      change(edges_[edge]);
  }
  // Edges are numbered in the order in which they were added.
  std::size_t number_of(const Edge& edge) const { return &edge - edges_.data(); }
  void recount_holds();
  // No edge to its target is stronger, or as strong and surer.
  bool is_strongest(const Edge& edge) const {
    return edge.hold == facts_[edge.to].strongest &&
           !(edge.is_inferred && facts_[edge.to].is_declared);
  }

  Route add_step(Route before, RouteStep step);
  Node add_root(const RouteStep& step, std::uint32_t rank);
  // For roots that are opened together, so that the shortest path from any of them wins. Each is
  // an edge from this node, whose route is its name.
  Node add_root_group();
  const std::vector<RootNode>& roots() const { return roots_; }

  Name name(std::string_view text);
  const std::string& text(Name name) const { return names_[raw(name)]; }

  // `key` stands for the step, which `make` gives if it is new after that route.
  template <typename Make>
  Route route(Route before, const void* key, const Make& make) {
    const RouteKey whole(before, key);
    auto& recent = recent_routes_[(reinterpret_cast<std::uintptr_t>(key) / 8 + raw(before)) %
                                  recent_routes_.size()];
    if (recent.first == whole && recent.second != Route::none) return recent.second;
    const auto [place, is_new] = routes_.try_emplace(whole);
    if (is_new) place->second = add_step(before, make());
    recent = *place;
    return recent.second;
  }
  const RouteStep& step(Route route) const { return steps_[raw(route)]; }
  // Somewhere in a block, or in one field of it.
  Route unknown_route(Route before = Route::none) {
    return route(before, nullptr, [] { return RouteStep{}; });
  }

  BlockKind kind(const KindFacts& facts);
  const KindFacts& facts_of(BlockKind kind) const { return kinds_[raw(kind)]; }
  const KindFacts& kind_of(Node node) const { return facts_of(facts_[node].kind); }
  bool has_type(Node node) const { return kind_of(node).name != Name::none; }

  std::vector<Counters> counters;

 private:
  using RouteKey = std::pair<Route, const void*>;

  void count_hold(const Edge& edge);

  Node cells_;
  LargeArray<Facts> facts_;
  LargeArray<Edge> edges_;
  std::vector<RootNode> roots_;
  std::deque<std::string> names_;
  absl::flat_hash_map<std::string_view, Name> name_ids_;
  std::vector<RouteStep> steps_;
  absl::flat_hash_map<RouteKey, Route> routes_;
  std::array<std::pair<RouteKey, Route>, 256> recent_routes_{};
  std::vector<KindFacts> kinds_;
  absl::flat_hash_map<std::tuple<Name, bool, bool, bool, bool, std::size_t>, BlockKind> kind_ids_;
};

}  // namespace heapspy
