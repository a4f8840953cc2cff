#include "holders/collections.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/heap_census.h"
#include "holders/heads.h"
#include "types/relations.h"

namespace heapspy {
namespace {

using Edge = HeapGraph::Edge;
using Links = Collections::Links;

// Without types, fewer blocks may point to each other by chance.
constexpr std::uint32_t fewest_untyped = 4;

// Where a pointer lies and where it points. Python's lie where their names say.
std::uint64_t place_of(const HeapGraph& graph, const Edge& edge) {
  if (graph.step(edge.route).is_python) return 1ULL << 32 | raw(edge.route);
  return std::uint64_t{edge.from_offset} << 16 | edge.to_offset;
}

// A container's own blocks have their holder, and so has a block with an owner.
bool may_be_link(const HeapGraph& graph, const Edge& edge) {
  const RouteStep& step = graph.step(edge.route);
  if (edge.hold == Hold::stray || edge.from_offset == HeapGraph::far ||
      (step.is_python &&
       (step.kind != RouteStep::Kind::field || step.is_internal || step.is_hidden)))
    return false;
  const Hold strongest = graph[edge.to].strongest;
  return edge.hold == strongest || strongest <= Hold::raw;
}

class CollectionFinder {
 public:
  CollectionFinder(HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress,
                   LargeArray<Collections::Member>& nodes, Collections::Census& census)
      : graph_(graph), index_(index), progress_(progress), nodes_(nodes), census_(census) {}

  void run() {
    find_links();
    if (link_numbers_.empty()) return;
    join();
    const std::vector<Entry> entries = gather_entries();
    count_members();
    for (Field& field : fields_) field.covers = covers(field);
    decide_roles(fields_);
    for (const auto [edge, field] : entries) edge->role = fields_[field].role;
  }

 private:
  using Link = std::pair<BlockKind, std::uint64_t>;

  using Field = EntryField;
  struct Entry {
    Edge* edge;
    std::uint32_t field;
  };

  struct Tally {
    std::uint32_t edges = 0;
    std::uint32_t onward = 0;
    std::uint32_t back = 0;
    bool is_declared = false;
  };
  struct Sample {
    Node target;
    Node source;
    std::uint64_t place;
    Tally* tally;
  };

  bool may_be_member(Node node) const {
    const KindFacts& facts = graph_.kind_of(node);
    return graph_[node].first_edge != absent && graph_[node].kind != BlockKind::none &&
           !facts.is_storage && !facts.is_part &&
           !(graph_.is_cell(node) && is_lost(index_.state(node)));
  }

  // A block that is full of pointers is an array or a pool, and only its header can have links.
  template <typename Visit>
  void for_each_candidate(Node node, const Visit& visit) {
    constexpr std::size_t most_fields = 64;
    constexpr std::uint64_t longest_header = 16 * word_size;
    std::size_t edges = 0;
    for_each_part(graph_, node, [&](Node part) {
      graph_.change_edges(part, [&](Edge& edge) {
        if (++edges > most_fields && edge.from_offset >= longest_header) return;
        if (edge.to != node && are_alike(graph_, node, edge) && may_be_link(graph_, edge))
          visit(edge);
      });
    });
  }

  void check_in(Node node) const {
    if (node % (1 << 14) == 0)
      progress_("finding the collections", static_cast<double>(node) / graph_.size());
  }

  // As `next_by` for each sample. Pools of objects point to each other from hundreds of places, so
  // each target's edges are gone through only once.
  void follow_on(std::vector<Sample> samples) const {
    std::ranges::sort(samples, {}, &Sample::target);
    absl::flat_hash_map<std::uint64_t, Node> nexts;
    for (auto first = samples.begin(); first != samples.end();) {
      const Node target = first->target;
      const std::span group(
          first, std::ranges::upper_bound(first, samples.end(), target, {}, &Sample::target));
      first += std::ssize(group);
      nexts.clear();
      for (const Sample& sample : group) nexts[sample.place] = absent;
      for_each_part(graph_, target, [&](Node part) {
        graph_.for_each_edge(part, [&](const Edge& own) {
          const auto next = nexts.find(place_of(graph_, own));
          if (next != nexts.end() && are_alike(graph_, target, own)) next->second = own.to;
        });
      });
      for (const Sample& sample : group) {
        if (const Node next = nexts[sample.place]; next != absent)
          ++(next == sample.source ? sample.tally->back : sample.tally->onward);
      }
    }
  }

  // A link is a field that is declared to point to its own structure, or else a place from which a
  // fifth of the targets point on. One that only points back, as
  // between peers, joins no collection. A sample of each kind is enough.
  void find_links() {
    constexpr std::uint32_t sampled = 4096;
    constexpr std::uint32_t enough = 512;
    std::map<Link, Tally> tallies;
    std::vector<Sample> samples;
    std::vector<std::uint32_t> seen;
    for (Node node = 0; node < graph_.size(); ++node) {
      check_in(node);
      if (!may_be_member(node)) continue;
      const BlockKind kind = graph_[node].kind;
      if (raw(kind) >= seen.size()) seen.resize(raw(kind) + 1);
      const std::uint32_t count = ++seen[raw(kind)];
      if (count > sampled && count % 64 != 0) continue;
      for_each_candidate(node, [&](const Edge& edge) {
        Tally& tally = tallies[{kind, place_of(graph_, edge)}];
        if (tally.edges == enough) return;
        ++tally.edges;
        samples.push_back({edge.to, node, place_of(graph_, edge), &tally});
        tally.is_declared |= edge.hold == Hold::raw && graph_.step(edge.route).owner != nullptr &&
                             graph_.kind_of(node).is_object;
      });
    }
    follow_on(std::move(samples));
    has_links_.resize(seen.size());
    std::map<BlockKind, std::uint8_t> named;
    for (const auto& [link, tally] : tallies) {
      if (tally.is_declared ? 2 * tally.back > tally.edges : 5 * tally.onward < tally.edges)
        continue;
      // Blocks of two sizes or classes in one list have to agree on its links' numbers.
      const bool has_offsets = link.second >> 32 == 0;
      link_numbers_[link] =
          (has_offsets ? (link.second >> 16) / word_size : named[link.first]++) % most_links;
      has_links_[raw(link.first)] = true;
      if (has_offsets) aims_.insert({link.first, link.second & UINT16_MAX});
    }
  }

  Node collection_of(Node node) {
    while (nodes_[node].collection != node)
      node = nodes_[node].collection = nodes_[nodes_[node].collection].collection;
    return node;
  }

  void join() {
    nodes_.reserve(graph_.size());
    for (Node node = 0; node < graph_.size(); ++node) nodes_.push_back({node});
    for (Node node = 0; node < graph_.size(); ++node) {
      check_in(node);
      const BlockKind kind = graph_[node].kind;
      if (raw(kind) >= has_links_.size() || !has_links_[raw(kind)] || !may_be_member(node))
        continue;
      __builtin_prefetch(&nodes_[graph_.prefetch([&](std::size_t ahead) {
        return std::min<std::size_t>(node + ahead, graph_.size() - 1);
      })]);
      for_each_candidate(node, [&](Edge& edge) {
        const auto link = link_numbers_.find({kind, place_of(graph_, edge)});
        if (link == link_numbers_.end()) return;
        edge.role = Role::link;
        edge.link = link->second & 0xfU;
        nodes_[edge.to].links_to |= static_cast<Links>(1U << link->second);
        Node larger = collection_of(node);
        Node smaller = collection_of(edge.to);
        if (larger == smaller) return;
        if (nodes_[larger].size < nodes_[smaller].size) std::swap(larger, smaller);
        nodes_[smaller].collection = larger;
        nodes_[larger].size += nodes_[smaller].size;
      });
    }
    is_member_.resize(graph_.size());
    for (Node node = 0; node < graph_.size(); ++node) {
      nodes_[node].collection = collection_of(node);
      is_member_[node] =
          nodes_[nodes_[node].collection].size >= (graph_.has_type(node) ? 2 : fewest_untyped);
    }
  }

  // The block that each structure with a node of its own lies in.
  absl::flat_hash_map<Node, Node> find_wholes() const {
    absl::flat_hash_map<Node, Node> wholes;
    for (Node cell = 0; cell < index_.size(); ++cell) {
      if (graph_[cell].first_edge == absent || !graph_.kind_of(cell).is_object) continue;
      for_each_part(graph_, cell, [&](Node part) {
        if (!graph_.is_cell(part)) wholes[part] = cell;
      });
    }
    return wholes;
  }

  std::vector<Entry> gather_entries() {
    const absl::flat_hash_map<Node, Node> wholes = find_wholes();
    absl::flat_hash_set<Node> locals;
    for (const HeapGraph::RootNode& root : graph_.roots()) {
      if (graph_.step(root.route).root == RootKind::stack) locals.insert(root.node);
    }
    std::vector<Entry> entries;
    for (Node node = 0; node < graph_.size(); ++node) {
      check_in(node);
      if (graph_.is_cell(node) && is_lost(index_.state(node))) continue;
      graph_.change_edges(node, [&](Edge& edge) {
        if (!is_member_[edge.to]) edge.role = Role::none;
        if (!is_member_[edge.to] || edge.role == Role::link) return;
        const auto whole = graph_.is_cell(node) ? wholes.end() : wholes.find(node);
        const Node source = whole != wholes.end() ? whole->second : node;
        const bool is_inner = nodes_[source].collection == nodes_[edge.to].collection;
        edge.role = is_inner ? Role::inner : Role::use;
        if (is_inner || edge.hold == Hold::stray) return;
        const std::uint32_t field = field_of(edge, node, source, locals.contains(node));
        add_to_field(edge, fields_[field]);
        entries.push_back({&edge, field});
      });
    }
    return entries;
  }

  // Without a type, a small block's words are its fields. A root's are each for themselves.
  std::uint32_t field_of(const Edge& edge, Node node, Node whole, bool is_local) {
    constexpr std::uint64_t largest_structure = 32 * word_size;
    const Node collection = nodes_[edge.to].collection;
    const BlockKind kind = graph_[whole].kind;
    const bool has_fields =
        whole != node || (edge.hold == Hold::guessed && !graph_.has_type(node) &&
                          graph_.kind_of(node).size <= largest_structure);
    const Node place = kind != BlockKind::none ? 0 : node;
    const auto [id, is_new] = field_ids_.try_emplace(
        {collection, kind, place, Route{edge.route}, has_fields ? edge.from_offset : 0},
        fields_.size());
    if (is_new) fields_.push_back({collection, kind, is_local});
    return id->second;
  }

  void add_to_field(const Edge& edge, Field& field) const {
    ++field.pointers;
    if (field.pointers == 1 && edge.hold > Hold::guessed) {
      const Type* const owner = graph_.step(edge.route).owner;
      const bool is_dedicated = owner != nullptr && !owner->is_standard &&
                                owner->size <= 4 * word_size && sole_target_of(*owner) != nullptr &&
                                !graph_.step(edge.route).has_arrow;
      field.evidence = edge.is_inferred ? Field::Evidence::inferred
                       : is_dedicated   ? Field::Evidence::dedicated
                                        : Field::Evidence::declared;
    }
    field.is_aimed |= edge.to_offset == 0 || aims_.contains({BlockKind{graph_[edge.to].kind},
                                                             std::uint64_t{edge.to_offset}});
    for (std::uint8_t link = 0; link < most_links; ++link)
      field.linked.at(link) += nodes_[edge.to].links_to >> link & 1U;
  }

  void count_members() {
    std::pair<Node, Links> latest{absent, 0};
    std::uint32_t* count = nullptr;
    for (Node node = 0; node < graph_.size(); ++node) {
      if (!is_member_[node]) continue;
      const std::pair key(nodes_[node].collection, nodes_[node].links_to);
      if (std::exchange(latest, key) != key) count = &census_[key];
      ++*count;
    }
  }

  // Its targets, and those of the links that hardly ever point to these, are nine tenths of all.
  bool covers(const Field& field) const {
    Links away = 0;
    for (std::uint8_t link = 0; link < most_links; ++link) {
      if (10 * field.linked.at(link) <= field.pointers) away |= 1U << link;
    }
    std::uint64_t covered = field.pointers;
    for (auto each = census_.lower_bound({field.collection, 0});
         each != census_.end() && each->first.first == field.collection; ++each)
      covered += (each->first.second & away) != 0 ? each->second : 0;
    return field.is_aimed && 10 * covered >= 9 * std::uint64_t{nodes_[field.collection].size};
  }

  HeapGraph& graph_;
  const BlockIndex& index_;
  const ScanProgress& progress_;
  LargeArray<Collections::Member>& nodes_;
  Collections::Census& census_;
  absl::flat_hash_map<Link, std::uint8_t> link_numbers_;
  absl::flat_hash_set<Link> aims_;  // The offsets that links point at.
  std::vector<bool> has_links_;     // By kind.
  std::vector<bool> is_member_;
  std::vector<Field> fields_;
  absl::flat_hash_map<std::tuple<Node, BlockKind, Node, Route, std::uint16_t>, std::uint32_t>
      field_ids_;
};

}  // namespace

Collections::Collections(HeapGraph& graph, const BlockIndex& index, const ScanProgress& progress) {
  CollectionFinder(graph, index, progress, nodes_, census_).run();
}

bool Collections::for_each_if_whole(Node member, Links followed,
                                    const std::function<void(Node)>& visit) {
  constexpr std::size_t most_passes = 32;
  constexpr std::size_t fewest = 1 << 14;
  const Node collection = nodes_[member].collection;
  if (nodes_[collection].size < std::max(fewest, nodes_.size() / most_passes)) return false;
  std::uint32_t starts = (links_to(member) & followed) == 0 ? 0 : 1;
  for (auto each = census_.lower_bound({collection, 0});
       each != census_.end() && each->first.first == collection; ++each)
    starts += (each->first.second & followed) == 0 ? each->second : 0;
  if (starts != 1) return false;
  nodes_[collection].size = 0;
  for (Node node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].collection == collection) visit(node);
  }
  return true;
}

bool are_alike(const HeapGraph& graph, Node source, const Edge& edge) {
  if (graph[source].kind == graph[edge.to].kind) return true;
  const KindFacts& one = graph.kind_of(source);
  const KindFacts& other = graph.kind_of(edge.to);
  if (one.name == Name::none && other.name == Name::none &&
      graph[edge.to].kind != BlockKind::none) {
    // glibc may give a block 16 bytes more.
    const auto [smaller, larger] =
        std::minmax({size_class_of(one.size), size_class_of(other.size)});
    return larger - smaller <= 1;
  }
  // Classes that derive from the one which has the link.
  const RouteStep& step = graph.step(edge.route);
  return edge.to_offset == 0 && step.owner != nullptr && step.owner->has_vtable &&
         *step.declared->target != nullptr && is_same(**step.declared->target, *step.owner);
}

std::optional<Node> next_by(const HeapGraph& graph, const Edge& edge) {
  const std::uint64_t place = place_of(graph, edge);
  std::optional<Node> next;
  for_each_part(graph, edge.to, [&](Node part) {
    graph.for_each_edge(part, [&](const Edge& own) {
      if (place_of(graph, own) == place && are_alike(graph, edge.to, own)) next = own.to;
    });
  });
  return next;
}

}  // namespace heapspy
