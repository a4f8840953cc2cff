#include "holders/path_tree.h"

#include <algorithm>

#include "base/units.h"
#include "types/relations.h"

namespace heapspy {
namespace {

constexpr std::uint32_t longest_path = 48;
constexpr std::size_t most_branches = 1 << 19;
constexpr std::uint32_t most_guesses_in_a_row = 4;

}  // namespace

PathTree::PathTree(HeapGraph& graph, const BlockIndex& index, const Ownership& ownership,
                   const ProcessImage::ForkSharing& sharing, const ScanProgress& progress)
    : graph_(graph), branches_(1), branch_of_(graph.size(), absent), is_part_(graph.size()) {
  absl::flat_hash_map<std::tuple<Id, Route, BlockKind, bool>, Placed> known_places;
  for (std::size_t done = 0; const Node node : ownership.order) {
    if (++done % (1 << 14) == 0)
      progress("naming the paths", static_cast<double>(done) / graph.size());
    const auto ahead = [&](std::size_t steps) {
      return ownership.order[std::min(done + steps, ownership.order.size() - 1)];
    };
    __builtin_prefetch(&ownership.links[ahead(16)]);
    __builtin_prefetch(&graph[ahead(16)]);
    __builtin_prefetch(&branch_of_[ahead(16)]);
    __builtin_prefetch(&branch_of_[ownership.links[ahead(8)].holder]);
    const Ownership::Link link = ownership.links[node];
    const bool is_root = link.holder == node;
    const Id from = is_root ? top : branch_of_[link.holder];
    const bool is_member =
        link.route == Route::none && !is_root && graph[link.holder].is_collection;
    const HeapGraph::Facts facts = graph[node];
    const auto [known, is_new] =
        known_places.try_emplace({from, link.route, BlockKind{facts.kind}, is_member});
    if (is_new) known->second = place(from, link.route, facts.kind, is_member);
    const Placed placed = known->second;
    Branch& branch = branches_[branch_of_[node] = placed.branch];
    is_part_[node] = placed.is_part || facts.is_collection;
    branch.nodes += is_part_[node] ? 0 : 1;
    branch.entries += facts.entries;
    branch.containers += facts.entries > 0 ? 1 : 0;
    branch.is_doubted |= facts.is_collection && link.is_inferred && !graph[link.holder].is_inferred;
    branch.populations[placed.population].count += facts.is_collection ? 0 : 1;
  }
  count_blocks(index, ownership, sharing);
  count_shared(index, ownership);
  for (const auto& [collection, first, pointers] : ownership.uses)
    users_[{branch_of_[collection], branch_of_field(first, collection)}] += pointers;
  for (const HeapGraph::Counters& counters : graph.counters) {
    if (branch_of_[counters.node] == absent) continue;
    const Id id = descend(branch_of_[counters.node], counters.route, BlockKind::none).branch;
    branches_[id].counters.push_back(&counters);
  }
  add_up();
}

PathTree::Placed PathTree::place(Id from, Route route, BlockKind kind, bool is_member) {
  // A stack has no name to put before a field's.
  if (route == Route::none && branches_[from].step.kind == RouteStep::Kind::nameless_root &&
      !is_member && graph_.facts_of(kind).type != nullptr)
    route = graph_.unknown_route();
  Placed placed{find_chain(from, route, kind), false};
  if (placed.branch == top) {
    placed.branch = descend(from, route, kind).branch;
    placed.is_part = placed.branch == from && !is_member;
    Branch& branch = branches_[placed.branch];
    if (branch.kind == BlockKind::none || graph_.facts_of(branch.kind).is_box) branch.kind = kind;
    branch.is_mixed |= kind != BlockKind::none && kind != branch.kind;
    branch.is_chain |= is_member;
  }
  std::vector<Population>& populations = branches_[placed.branch].populations;
  const auto same = std::ranges::find(populations, kind, &Population::kind);
  placed.population = static_cast<std::uint32_t>(same - populations.begin());
  if (same == populations.end()) populations.push_back({kind, false});
  populations[placed.population].is_linked |= is_member;
  return placed;
}

// The branch on the way here that has the same kind, or `top`. Guesses soon stop making steps too.
PathTree::Id PathTree::find_chain(Id from, Route route, BlockKind kind) {
  const KindFacts& facts = graph_.facts_of(kind);
  const bool is_guess =
      kind != BlockKind::none && facts.name == Name::none && route == graph_.unknown_route();
  std::uint32_t guesses = 0;
  for (Id above = from; above != top && route != Route::none; above = branches_[above].parent) {
    Branch& branch = branches_[above];
    if (branch.kind == kind && (facts.is_object || is_guess)) {
      branch.is_chain = true;
      return above;
    }
    guesses += branch.step.kind == RouteStep::Kind::unknown ? 1 : 0;
  }
  return is_guess && guesses >= most_guesses_in_a_row ? from : top;
}

// Besides a library's members: the fields of a link, and of a small structure that is only the head
// of blocks which embed one, as in "conns.next" and "timers.rb_node".
bool PathTree::is_hidden(const RouteStep& step, BlockKind kind) const {
  constexpr std::uint64_t largest_head = 4 * word_size;
  if (step.owner == nullptr || step.owner->is_standard) return false;
  if (*step.owner->is_library) return true;
  const Type* const target = sole_target_of(*step.owner);
  const Type* const found = graph_.facts_of(kind).type;
  const Type* const direct = *step.declared->target;
  if (target == nullptr || !links_to_itself(*target)) return false;
  // A table of buckets has two stars, and so has a link to the field that points here.
  if (direct != nullptr && direct->kind != Type::Kind::record && !is_same(*target, *step.owner))
    return false;
  const bool is_embedded = found == nullptr || !is_same(*found, *target) || is_bare_link(*target);
  return is_embedded &&
         (is_same(*target, *step.owner) || (!step.has_arrow && step.owner->size <= largest_head));
}

PathTree::Descent PathTree::descend(Id from, Route route, BlockKind kind) {
  if (route == Route::none) return {from};
  RouteStep step = graph_.step(route);
  const auto [parent, has_arrow] = descend(from, step.before, kind);
  if (is_hidden(step, kind)) {
    branches_[parent].is_sealed |= *step.owner->is_library;
    return {parent, has_arrow || step.has_arrow};
  }
  if (step.kind == RouteStep::Kind::unknown) {
    const KindFacts facts = graph_.facts_of(kind);
    step.type = facts.name;
    step.text = graph_.name(
        " -> " + (facts.name != Name::none
                      ? graph_.text(facts.name)
                      : (facts.is_text ? "text of " : "block of ") + format_bytes(facts.size)));
  } else if (has_arrow && step.owner != nullptr) {
    step.text = graph_.name("->" + graph_.text(step.text).substr(1));
  }
  if (const auto found = children_.find({parent, step.text}); found != children_.end())
    return {found->second};
  const bool is_full = branches_[parent].depth >= longest_path || branches_.size() >= most_branches;
  if (is_full && parent != top) return {parent};
  branches_.push_back({.parent = parent, .step = step, .depth = branches_[parent].depth + 1});
  branches_[parent].children.push_back(size() - 1);
  return {children_[{parent, step.text}] = size() - 1};
}

// Of a pointer that does not hold its target. The branch may have nothing in it.
PathTree::Id PathTree::branch_of_field(Ownership::Link link, Node target) {
  const bool is_named = link.hold > Hold::guessed;
  return descend(branch_of_[link.holder], is_named ? link.route : Route::none, graph_[target].kind)
      .branch;
}

void PathTree::count_blocks(const BlockIndex& index, const Ownership& ownership,
                            const ProcessImage::ForkSharing& sharing) {
  index.for_each([&](Node cell, AddressRange contents) {
    if (branch_of_[cell] == absent) return;
    Branch& branch = branches_[branch_of_[cell]];
    const KindFacts& facts = graph_.facts_of(graph_[cell].kind);
    branch.own_bytes += contents.size();
    ++branch.own_blocks;
    branch.own_forked_bytes += sharing.others_part(contents);
    if (facts.name == Name::none) branch.untyped_bytes += contents.size();
    if (ownership.links[cell].is_guess()) branch.guessed_bytes += contents.size();
    if (facts.is_text) branch.text = {contents.start + facts.text_offset, contents.end};
  });
}

// What a shared node keeps alive is taken from the branches between it and its dominator. Those
// are marked at their two ends here, and add_up fills in the rest.
void PathTree::count_shared(const BlockIndex& index, const Ownership& ownership) {
  if (ownership.shared.empty()) return;
  LargeArray<std::uint64_t> bytes(graph_.size());
  LargeArray<std::uint32_t> blocks(graph_.size());
  index.for_each([&](Node cell, AddressRange contents) {
    bytes[cell] = contents.size();
    blocks[cell] = 1;
  });
  auto shared = ownership.shared.rbegin();
  for (auto node = ownership.order.rbegin(); node != ownership.order.rend(); ++node) {
    const bool is_shared = shared != ownership.shared.rend() && shared->node == *node;
    const Node holder = ownership.links[*node].holder;
    const Node dominator = is_shared ? shared->dominator : holder;
    if (dominator != absent && dominator != *node) {
      bytes[dominator] += bytes[*node];
      blocks[dominator] += blocks[*node];
    }
    if (!is_shared) continue;
    const Ownership::Link other = (shared++)->other;
    const Id own = branch_of_[*node];
    // A variable's own branch also stands for the block that it points to.
    const Id lowest =
        own == branch_of_[holder] || graph_[*node].is_collection ? own : branches_[own].parent;
    const Id keeper = dominator == absent ? top : branch_of_[dominator];
    if (!is_within(lowest, keeper)) continue;
    for (const auto& [id, sign] : {std::pair(lowest, 1), std::pair(keeper, -1)}) {
      branches_[id].shared_bytes += sign * static_cast<std::int64_t>(bytes[*node]);
      branches_[id].shared_blocks += sign * std::int64_t{blocks[*node]};
    }
    if (other.holder != absent) sharers_[{own, branch_of_field(other, *node)}] += bytes[*node];
  }
}

void PathTree::add_up() {
  for (Id id = size() - 1; id != top; --id) {
    Branch& branch = branches_[id];
    branch.bytes += branch.own_bytes;
    branch.blocks += branch.own_blocks;
    branch.forked_bytes += branch.own_forked_bytes;
    if (branch.is_doubted) branch.guessed_bytes = branch.bytes;
    Branch& parent = branches_[branch.parent];
    parent.bytes += branch.bytes;
    parent.blocks += branch.blocks;
    parent.forked_bytes += branch.forked_bytes;
    parent.untyped_bytes += branch.untyped_bytes;
    parent.guessed_bytes +=
        branch.step.kind == RouteStep::Kind::unknown ? branch.bytes : branch.guessed_bytes;
    parent.shared_bytes += branch.shared_bytes;
    parent.shared_blocks += branch.shared_blocks;
  }
}

bool PathTree::is_within(Id branch, Id ancestor) const {
  while (branches_[branch].depth > branches_[ancestor].depth) branch = branches_[branch].parent;
  return branch == ancestor;
}

std::optional<PathTree::Id> PathTree::sharer_of(Id branch) const {
  std::pair<std::uint64_t, std::optional<Id>> most;
  for (const auto& [pair, bytes] : sharers_) {
    if (bytes > most.first && is_within(pair.first, branch) && !is_within(pair.second, branch))
      most = {bytes, pair.second};
  }
  return most.second;
}

std::map<PathTree::Id, std::uint64_t> PathTree::users_of(Id branch) const {
  std::map<Id, std::uint64_t> users;
  for (const auto& [pair, pointers] : users_) {
    if (pair.first == branch && !is_within(pair.second, branch)) users[pair.second] += pointers;
  }
  return users;
}

std::string PathTree::path_of(Id branch) const {
  std::string path;
  for (; branch != top; branch = branches_[branch].parent)
    path.insert(0, graph_.text(branches_[branch].step.text));
  return path;
}

}  // namespace heapspy
