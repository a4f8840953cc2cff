#include "holders/graph.h"

#include <algorithm>

#include "scan/process_image.h"

namespace heapspy {

// Room that is never written takes no memory, and a copy to larger room would.
HeapGraph::HeapGraph(const BlockIndex& index) : cells_(index.size()), steps_(1), kinds_(1) {
  facts_.reserve(2 * std::size_t{cells_} + 1024);
  facts_.resize(cells_);
  edges_.reserve(3 * std::size_t{cells_} + 1024);
  name("");
}

Node HeapGraph::add_node() {
  if (size() == absent - 1) throw ScanAbandoned("the heap has too many objects");
  facts_.emplace_back();
  return size() - 1;
}

void HeapGraph::add_edge(Node from, Node to, Route route, Hold hold, Offsets offsets,
                         bool is_inferred) {
  if (from == to && hold != Hold::shared) return;  // That is the shortest of cycles.
  if (edges_.size() == absent) throw ScanAbandoned("the heap has too many pointers");
  Edge& edge = edges_.emplace_back();
  edge.to = to;
  edge.next = facts_[from].first_edge;
  edge.route = route;
  edge.hold = hold;
  edge.is_inferred = is_inferred;
  edge.from_offset = static_cast<std::uint16_t>(std::min<std::uint64_t>(offsets.from, far));
  edge.to_offset = offsets.to & 0xfffU;
  facts_[from].first_edge = static_cast<std::uint32_t>(edges_.size() - 1);
  count_hold(edge);
}

void HeapGraph::count_hold(const Edge& edge) {
  Facts& facts = facts_[edge.to];
  facts.is_held = true;
  if (edge.hold < facts.strongest) return;
  facts.is_declared = !edge.is_inferred || (edge.hold == facts.strongest && facts.is_declared);
  facts.strongest = edge.hold;
}

void HeapGraph::recount_holds() {
  for (Facts& facts : facts_) {
    facts.strongest = Hold::stray;
    facts.is_held = facts.is_declared = false;
  }
  for (Node node = 0; node < size(); ++node)
    for_each_edge(node, [this](const Edge& edge) { count_hold(edge); });
}

Node HeapGraph::add_root(const RouteStep& step, std::uint32_t rank) {
  return roots_.emplace_back(RootNode{add_node(), add_step(Route::none, step), rank}).node;
}

Node HeapGraph::add_root_group() {
  return roots_.emplace_back(RootNode{add_node(), Route::none, 0}).node;
}

Name HeapGraph::name(std::string_view text) {
  if (const auto found = name_ids_.find(text); found != name_ids_.end()) return found->second;
  const Name added{static_cast<std::uint32_t>(names_.size())};
  return name_ids_[names_.emplace_back(text)] = added;
}

Route HeapGraph::add_step(Route before, RouteStep step) {
  constexpr std::size_t most_steps = 1 << 24;
  if (steps_.size() == most_steps) throw ScanAbandoned("the program has too many fields");
  steps_.emplace_back(step).before = before;
  return Route{static_cast<std::uint32_t>(steps_.size() - 1)};
}

BlockKind HeapGraph::kind(const KindFacts& facts) {
  const auto [place, is_new] = kind_ids_.try_emplace(
      {facts.name, facts.is_object, facts.is_text, facts.is_part,
       facts.type != nullptr && *facts.type->wrapped != nullptr, size_class_of(facts.size)},
      BlockKind{static_cast<std::uint32_t>(kinds_.size())});
  if (is_new) kinds_.push_back(facts);
  return place->second;
}

}  // namespace heapspy
