#include "holders/accumulation.h"

#include <algorithm>

namespace heapspy {
namespace {

// A collection of so few, each of which has at least so many, only divides up the real one.
constexpr std::uint64_t few = 64;
constexpr std::uint64_t shortest_chain = 8;

}  // namespace

Accumulation::Accumulation(const HeapGraph& graph, const PathTree& tree)
    : tree_(tree), counts_(tree.size()) {
  for (Id id = tree.size() - 1; id != PathTree::top; --id) {
    const PathTree::Branch& branch = tree[id];
    Counts& counts = counts_[id];
    counts.reached = branch.nodes;
    counts.entries = branch.entries;
    for (const Id child : branch.children) {
      const PathTree::Branch& below = tree[child];
      if (branch.nodes == 0) counts.reached = std::max(counts.reached, counts_[child].reached);
      if (below.step.kind == RouteStep::Kind::element && branch.entries == 0)
        counts.entries = counts_[child].reached;
      if (below.bytes < branch.bytes / 4) continue;
      // Numbers side by side are one thing, and guesses show no container.
      const bool has_parts = below.blocks > below.nodes || below.is_chain;
      const bool is_known = below.entries > 0 || graph.facts_of(below.kind).name != Name::none ||
                            below.step.kind != RouteStep::Kind::unknown;
      counts.inner = std::max(
          {counts.inner, counts_[child].inner, has_parts && is_known ? counts_[child].entries : 0});
    }
    if (branch.is_chain && branch.nodes >= shortest_chain && counts.entries < branch.nodes)
      counts.entries = branch.nodes;
    const Type* const declared = branch.step.declared;
    if (declared == nullptr || branch.children.empty()) continue;
    const bool is_handle = declared->kind == Type::Kind::pointer && *declared->is_library;
    const Type* const found = graph.facts_of(branch.kind).type;
    counts.is_closed = branch.is_sealed || declared->kind == Type::Kind::unknown ||
                       (found != nullptr && found->kind == Type::Kind::unknown);
    counts.is_end = is_handle || is_generic_container(graph, tree, id);
  }
}

bool Accumulation::collects(Id branch) const {
  const Counts& it = counts_[branch];
  return it.is_end || (it.entries > 0 && (it.entries > few || it.inner < few * it.entries));
}

// Beyond a guess, a path says something only if it comes to a container again.
bool Accumulation::leads_on(Id child) const {
  const RouteStep::Kind kind = tree_[child].step.kind;
  if (kind == RouteStep::Kind::place ||
      (counts_[tree_[child].parent].is_closed && kind != RouteStep::Kind::field))
    return false;
  return kind != RouteStep::Kind::unknown ||
         (tree_[child].nodes <= few && counts_[child].inner >= few * tree_[child].nodes);
}

// What a structure holds beside the fields that are looked into is a holder too, if it is large.
std::vector<Accumulation::Point> Accumulation::holders() const {
  const std::uint64_t large = tree_[PathTree::top].bytes / 100;
  std::vector<Point> found;
  for (std::vector<Id> waiting = tree_[PathTree::top].children; !waiting.empty();) {
    const Id id = waiting.back();
    waiting.pop_back();
    Point rest{id, {}, tree_[id].bytes};
    for (const Id child : tree_[id].children) {
      if (collects(id) || !leads_on(child)) continue;
      rest.apart.push_back(child);
      rest.bytes -= tree_[child].bytes;
    }
    const bool has_large_field = std::ranges::any_of(rest.apart, [&](Id child) {
      return tree_[child].step.kind == RouteStep::Kind::field && tree_[child].bytes > large &&
             counts_[child].entries > 0;
    });
    if (rest.bytes < tree_[id].bytes - rest.bytes || has_large_field) {
      waiting.insert(waiting.end(), rest.apart.begin(), rest.apart.end());
      if (rest.bytes > large) found.push_back(std::move(rest));
    } else if (tree_[id].bytes > 0) {
      found.push_back({id, {}, tree_[id].bytes});
    }
  }
  std::ranges::sort(found, std::greater(),
                    [](const Point& point) { return std::pair(point.bytes, point.branch); });
  return found;
}

Accumulation::Id Accumulation::holder_of(Id branch) const {
  Id holder = branch;
  for (Id id = branch; id != PathTree::top; id = tree_[id].parent) {
    if (collects(id)) holder = id;
    if (!leads_on(id)) holder = tree_[id].parent;
  }
  return holder;
}

}  // namespace heapspy
