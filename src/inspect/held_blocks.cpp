#include "inspect/held_blocks.h"

#include <fmt/format.h>

#include "base/units.h"

namespace heapspy {

HeldBlocks::HeldBlocks(const HeapModel& model, const ScanProgress& progress)
    : model_(model),
      bytes_(model.graph.size()),
      first_child_(model.graph.size(), absent),
      next_sibling_(model.graph.size(), absent) {
  find_entries();
  add_up(progress);
  set_members_apart();
}

Node HeldBlocks::collection_above(Node node) const {
  const LargeArray<Ownership::Link>& links = model_.ownership.links;
  while (!model_.graph[node].is_collection && links[node].holder != node) node = links[node].holder;
  return model_.graph[node].is_collection ? node : absent;
}

// An entry inside the collection that it indexes would make a cycle.
void HeldBlocks::find_entries() {
  const HeapGraph& graph = model_.graph;
  const LargeArray<Ownership::Link>& links = model_.ownership.links;
  for (const Node from : model_.ownership.order) {
    graph.for_each_edge(from, [&](const HeapGraph::Edge& edge) {
      const Node collection = edge.role == Role::index ? holder_of(edge.to) : absent;
      if (collection == absent || !graph[collection].is_collection) return;
      const Ownership::Link first = links[collection];
      if (edge.route != first.route ||
          model_.tree.branch_of(from) != model_.tree.branch_of(first.holder) ||
          collection_above(from) != collection_above(first.holder))
        return;
      entries_.resize(graph.size(), absent);
      entries_[edge.to] = from;
    });
  }
}

void HeldBlocks::add_up(const ScanProgress& progress) {
  const BlockIndex& index = model_.heap.index;
  index.for_each([&](Node cell, AddressRange contents) {
    if (is_block(index.state(cell))) bytes_[cell] = contents.size();
  });
  LargeArray<Node> order;  // Each after its holder.
  order.reserve(model_.ownership.order.size());
  for (const Node node : model_.ownership.order) {
    const Node holder = holder_of(node);
    if (holder == absent) {
      order.push_back(node);
    } else {
      next_sibling_[node] = std::exchange(first_child_[holder], node);
    }
  }
  for (std::size_t done = 0; done < order.size(); ++done) {
    if (done % (1 << 16) == 0)
      progress("measuring the elements", static_cast<double>(done) / model_.graph.size());
    for_each_child(order[done], [&](Node child) { order.push_back(child); });
  }
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (holder_of(*node) != absent) bytes_[holder_of(*node)] += bytes_[*node];
  }
}

void HeldBlocks::set_members_apart() {
  constexpr int farthest = 64;
  const PathTree& tree = model_.tree;
  for (const Node node : model_.ownership.order) {
    if (!is_member(node)) continue;
    const PathTree::Id branch = tree.branch_of(node);
    Node above = holder_of(node);
    for (int steps = 0; steps < farthest; ++steps, above = holder_of(above)) {
      if (above == absent || !tree.is_within(tree.branch_of(above), branch)) break;
      if (tree.branch_of(above) != branch || !is_member(above)) continue;
      later_members_.resize(bytes_.size());
      later_members_[above] += bytes_[node];
      break;
    }
  }
}

bool HeldBlocks::is_member(Node node) const {
  const PathTree::Id branch = model_.tree.branch_of(node);
  if (!model_.graph.is_cell(node) || branch == absent || !model_.tree[branch].is_chain)
    return false;
  const KindFacts& facts = model_.graph.kind_of(node);
  return facts.is_object || facts.name == Name::none ||
         model_.graph[model_.ownership.links[node].holder].is_collection;
}

Node HeldBlocks::block_above(Node node) const {
  do {
    node = holder_of(node);
  } while (node != absent && !model_.graph.is_cell(node));
  return node;
}

Node HeldBlocks::first_block(Node node) const {
  while (node != absent && !model_.graph.is_cell(node)) {
    Node largest = absent;
    for_each_child(node, [&](Node child) {
      if (largest == absent || bytes_[child] > bytes_[largest]) largest = child;
    });
    node = largest;
  }
  return node;
}

Address HeldBlocks::address_of(Node cell) const {
  const Heap& heap = model_.heap;
  return heap.index.contents(cell).start + (heap.python ? (*heap.python)[cell].header_bytes() : 0);
}

// One without a type is called what a path calls it.
std::string HeldBlocks::type_name(BlockKind kind) const {
  const KindFacts& facts = model_.graph.facts_of(kind);
  if (facts.name != Name::none) return model_.graph.text(facts.name);
  return (facts.is_text ? "text of " : "block of ") + format_bytes(facts.size);
}

std::string address_text(Address address) {
  return fmt::format("{:#x}", address.value());
}

}  // namespace heapspy
