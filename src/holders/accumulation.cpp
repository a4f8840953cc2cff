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
  }
}

bool Accumulation::collects(Id branch) const {
  const auto [reached, entries, inner] = counts_[branch];
  return entries > 0 && (entries > few || inner < few * entries);
}

// Beyond a guess, a path says something only if it comes to a container again.
bool Accumulation::leads_on(Id child) const {
  if (tree_[child].step.kind == RouteStep::Kind::place) return false;
  return tree_[child].step.kind != RouteStep::Kind::unknown ||
         (tree_[child].nodes <= few && counts_[child].inner >= few * tree_[child].nodes);
}

std::vector<Accumulation::Id> Accumulation::holders() const {
  std::vector<Id> found;
  for (std::vector<Id> waiting = tree_[PathTree::top].children; !waiting.empty();) {
    const Id id = waiting.back();
    waiting.pop_back();
    std::vector<Id> inside;
    std::uint64_t bytes_inside = 0;
    for (const Id child : tree_[id].children) {
      if (collects(id) || !leads_on(child)) continue;
      inside.push_back(child);
      bytes_inside += tree_[child].bytes;
    }
    if (bytes_inside > tree_[id].bytes / 2) {
      waiting.insert(waiting.end(), inside.begin(), inside.end());
    } else if (tree_[id].bytes > 0) {
      found.push_back(id);
    }
  }
  std::ranges::sort(found, std::greater(), [&](Id id) { return std::pair(tree_[id].bytes, id); });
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
