// The part of Inference that goes on through blocks without a type, by the graph's guesses.

#include <algorithm>

#include "holders/collections.h"
#include "holders/inference.h"
#include "types/allocation_type.h"
#include "types/relations.h"

namespace heapspy {

bool Inference::is_new(Node node) const {
  return graph_.is_cell(node) && group_of_[node] == Group::none && !graph_.has_type(node);
}

// Many pointers in one block are taken for an array's, and a long array's are a group by
// themselves.
void Inference::open_guesses(Node node, OpenPointer::Source source, const Type* context) {
  constexpr std::size_t most_fields = 16;
  constexpr std::size_t long_array = 256;
  std::size_t guesses = 0;
  graph_.for_each_edge(
      node, [&](const HeapGraph::Edge& edge) { guesses += edge.hold <= Hold::guessed ? 1 : 0; });
  if (guesses >= long_array) source = node;
  const bool has_fields = guesses <= most_fields && !graph_.kind_of(node).is_storage;
  graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    if (edge.hold > Hold::guessed) return;
    const Group first = group_of_[edge.to];
    const bool was_stale =
        first != Group::none && guesses >= long_array && far_fewer * open_.count(first) <= guesses;
    if (!is_new(edge.to) && !was_stale) return;
    const Type* nearest = context;
    for (Route route = edge.route; context == nullptr && route != Route::none;
         route = graph_.step(route).before) {
      const Type* const declared = graph_.step(route).declared;
      if (declared != nullptr && declared->is_generic && !declared->is_standard) nearest = declared;
    }
    const AddressRange contents = index_.contents(edge.to);
    open_.add({.source = source,
               .from_offset = has_fields ? edge.from_offset : 0U,
               .context = nearest,
               .offset = edge.to_offset,
               .is_inferred = true},
              {contents.start, edge.to}, contents.size());
    check_in();
  });
}

// Their words make new groups, which keep the container's arguments. A link leads to more of this
// group. A long chain that leads to nothing else need not be followed to its end.
void Inference::pass_through(Group group, std::vector<Node> cells) {
  constexpr std::size_t longest_bare_chain = 4096;
  const std::size_t offset = open_[group].offset;
  std::size_t bare = 0;
  for (std::size_t index = 0;
       index < cells.size() && (bare < longest_bare_chain || wants_whole_groups_); ++index) {
    const Node cell = cells[index];
    if (graph_.has_type(cell)) continue;
    const std::size_t known = cells.size();
    bool has_more = false;
    graph_.for_each_edge(cell, [&](const HeapGraph::Edge& edge) {
      if (edge.hold > Hold::guessed || !is_new(edge.to)) return;
      if (edge.to_offset != offset || !are_alike(graph_, cell, edge) || !next_by(graph_, edge)) {
        has_more = true;
        return;
      }
      group_of_[edge.to] = group;
      cells.push_back(edge.to);
    });
    bare = has_more ? 0 : bare + (cells.size() > known ? 1 : 0);
    if (has_more) open_guesses(cell, group, open_[group].context);
    check_in();
  }
}

void Inference::finish_passing() {
  constexpr int most_rounds = 12;
  vote();
  for (int round = 0; round < most_rounds && !to_pass_.empty() && !vote_.is_spent();
       ++round, vote()) {
    for (auto& [group, cells] : std::exchange(to_pass_, {})) pass_through(group, std::move(cells));
  }
}

void Inference::vote_past_untyped(std::span<const SampledCell> samples, SiteStacks stacks) {
  wants_whole_groups_ = !samples.empty();
  for (const auto& [cell, context] : std::map(open_.contexts.begin(), open_.contexts.end()))
    open_guesses(cell, source_of(graph_, cell), context);
  finish_passing();
  // Pools, and words that are declared as no pointers, say the least.
  for (Node node = 0; node < graph_.size(); ++node) {
    if (graph_[node].first_edge == absent) continue;
    const bool is_untyped = graph_.is_cell(node) && !graph_.has_type(node);
    if (is_untyped ? is_new(node) && graph_[node].is_rooted : !open_.contexts.contains(node))
      open_guesses(node, source_of(graph_, node), nullptr);
  }
  finish_passing();
  spread_sites(samples, stacks);
  weaken_stale();
  if (has_weakened_) graph_.recount_holds();
}

// Where one array or field points to a large group, a few guesses at it from some other block are
// left over from earlier use, as in a table's empty slots.
void Inference::weaken_stale() {
  constexpr std::uint64_t large = 64;
  absl::flat_hash_map<std::pair<OpenPointer::Source, Group>, std::vector<HeapGraph::Edge*>> others;
  for (Node cell = 0; cell < index_.size(); ++cell) {
    const OpenPointer::Source source = group_of_[cell] != Group::none && !graph_.has_type(cell)
                                           ? group_of_[cell]
                                           : source_of(graph_, cell);
    graph_.change_edges(cell, [&](HeapGraph::Edge& edge) {
      const Group group = edge.hold == Hold::guessed ? group_of_[edge.to] : Group::none;
      if (group == Group::none || group == group_of_[cell] || open_.count(group) < large ||
          open_[group].source == source || open_[group].source == OpenPointer::Source(cell) ||
          are_alike(graph_, cell, edge))
        return;
      others[{source, group}].push_back(&edge);
    });
    check_in();
  }
  for (const auto& [key, edges] : others) {
    if (far_fewer * edges.size() > open_.count(key.second)) continue;
    for (HeapGraph::Edge* const edge : edges) edge->hold = Hold::stray;
    has_weakened_ = true;
  }
}

// A sampled block's type goes to its group, never to all of its size. Most of the group's samples
// have to agree, and the contents to pass.
void Inference::spread_sites(std::span<const SampledCell> samples, SiteStacks stacks) {
  constexpr std::size_t most_for_each_site = 64;
  std::map<std::uint32_t, std::pair<std::size_t, std::vector<const Type*>>> sites;
  std::map<Group, std::map<std::string_view, std::pair<const Type*, std::size_t>>> votes;
  for (const auto [sample, cell] : samples) {
    if (group_of_[cell] == Group::none || graph_.has_type(cell) || sample->site >= stacks.size())
      continue;
    auto& [count, types] = sites[sample->site];
    if (count == 0) types = find_allocation_types(types_, stacks[sample->site]);
    if (++count > most_for_each_site) continue;
    check_in();
    const TypeFit::Sample block = look_at({index_.contents(cell).start, cell}, UINT64_MAX);
    const auto made = std::ranges::find_if(types, [&, size = sample->size](const Type* each) {
      const Type& type = *each;
      return type.kind == Type::Kind::record && !type.has_vtable &&
             (type.size == size || flexible_member(type, size) != nullptr) &&
             fit_.score(type, {&block, 1}, TypeFit::Depth::check);
    });
    const Type* const type = made != types.end() ? *made : nullptr;
    auto& vote = votes[group_of_[cell]][type != nullptr ? std::string_view(type->name) : ""];
    vote = {type, vote.second + 1};
  }
  std::map<Group, const Type*> winners;
  for (const auto& [group, by_type] : votes) {
    std::size_t all = 0;
    for (const auto& [name, vote] : by_type) all += vote.second;
    for (const auto& [name, vote] : by_type) {
      if (vote.first != nullptr && 10 * vote.second >= 9 * all) winners[group] = vote.first;
    }
  }
  if (winners.empty()) return;
  index_.for_each([&](Node cell, AddressRange contents) {
    const auto winner = graph_.has_type(cell) ? winners.end() : winners.find(group_of_[cell]);
    if (winner != winners.end())
      apply({winner->second}, {.is_inferred = true}, {contents.start, cell});
  });
  finish_passing();
}

}  // namespace heapspy
