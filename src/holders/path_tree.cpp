#include "holders/path_tree.h"

#include <algorithm>

#include "base/units.h"

namespace heapspy {
namespace {

constexpr std::uint32_t longest_path = 48;
constexpr std::size_t most_branches = 1 << 19;
constexpr std::uint32_t most_guesses_in_a_row = 4;

}  // namespace

PathTree::PathTree(HeapGraph& graph, const BlockIndex& index, const Ownership& ownership,
                   const ScanProgress& progress)
    : graph_(graph), branches_(1), branch_of_(graph.size(), absent), is_part_(graph.size()) {
  for (std::size_t done = 0; const Node node : ownership.order) {
    if (++done % (1 << 14) == 0)
      progress("naming the paths", static_cast<double>(done) / graph.size());
    const Ownership::Link link = ownership.links[node];
    const Id from = link.holder == node ? top : branch_of_[link.holder];
    const BlockKind kind = graph[node].kind;
    const auto [known, is_new] = placed_.try_emplace({from, link.route, kind});
    if (is_new) known->second = place(from, link.route, kind);
    Branch& branch = branches_[branch_of_[node] = known->second];
    is_part_[node] = link.route == Route::none;
    branch.nodes += is_part_[node] ? 0 : 1;
    branch.entries += graph[node].entries;
  }
  placed_ = {};
  count_blocks(index, ownership);
  count_shared(index, ownership);
  add_up();
}

PathTree::Id PathTree::place(Id from, Route route, BlockKind kind) {
  const KindFacts facts = graph_.facts_of(kind);
  const bool is_untyped = kind != BlockKind::none && facts.name == Name::none;
  const bool is_guess = route == graph_.unknown_route();
  std::uint32_t guesses = 0;
  for (Id above = from; above != top && route != Route::none; above = branches_[above].parent) {
    Branch& branch = branches_[above];
    if (branch.kind == kind && (facts.is_object || (is_untyped && is_guess))) {
      branch.is_chain = true;
      return above;
    }
    guesses += branch.step.kind == RouteStep::Kind::unknown ? 1 : 0;
  }
  if (is_untyped && is_guess && guesses >= most_guesses_in_a_row) return from;
  const Id id = descend(from, route, kind);
  if (branches_[id].kind == BlockKind::none || graph_.facts_of(branches_[id].kind).is_box)
    branches_[id].kind = kind;
  if (kind != BlockKind::none && kind != branches_[id].kind) branches_[id].is_mixed = true;
  return id;
}

PathTree::Id PathTree::descend(Id from, Route route, BlockKind kind) {
  if (route == Route::none) return from;
  RouteStep step = graph_.step(route);
  const Id parent = descend(from, step.before, kind);
  if (step.kind == RouteStep::Kind::unknown) {
    const KindFacts facts = graph_.facts_of(kind);
    step.type = facts.name;
    step.text = graph_.name(
        " -> " + (facts.name != Name::none
                      ? graph_.text(facts.name)
                      : (facts.is_text ? "text of " : "block of ") + format_bytes(facts.size)));
  }
  if (const auto found = children_.find({parent, step.text}); found != children_.end())
    return found->second;
  const bool is_full = branches_[parent].depth >= longest_path || branches_.size() >= most_branches;
  if (is_full && parent != top) return parent;
  branches_.push_back({.parent = parent, .step = step, .depth = branches_[parent].depth + 1});
  branches_[parent].children.push_back(size() - 1);
  return children_[{parent, step.text}] = size() - 1;
}

void PathTree::count_blocks(const BlockIndex& index, const Ownership& ownership) {
  index.for_each([&](Node cell, AddressRange contents) {
    if (branch_of_[cell] == absent) return;
    Branch& branch = branches_[branch_of_[cell]];
    const KindFacts& facts = graph_.facts_of(graph_[cell].kind);
    branch.own_bytes += contents.size();
    ++branch.own_blocks;
    if (facts.name == Name::none) branch.untyped_bytes += contents.size();
    if (ownership.links[cell].hold <= Hold::guessed) branch.guessed_bytes += contents.size();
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
    const Node other = (shared++)->other_holder;
    const Id own = branch_of_[*node];
    // A variable's own branch also stands for the block that it points to.
    const Id lowest = own == branch_of_[holder] ? own : branches_[own].parent;
    const Id keeper = dominator == absent ? top : branch_of_[dominator];
    if (!is_within(lowest, keeper)) continue;
    for (const auto& [id, sign] : {std::pair(lowest, 1), std::pair(keeper, -1)}) {
      branches_[id].shared_bytes += sign * static_cast<std::int64_t>(bytes[*node]);
      branches_[id].shared_blocks += sign * std::int64_t{blocks[*node]};
    }
    if (other != absent) sharers_[{own, branch_of_[other]}] += bytes[*node];
  }
}

void PathTree::add_up() {
  for (Id id = size() - 1; id != top; --id) {
    Branch& branch = branches_[id];
    branch.bytes += branch.own_bytes;
    branch.blocks += branch.own_blocks;
    Branch& parent = branches_[branch.parent];
    parent.bytes += branch.bytes;
    parent.blocks += branch.blocks;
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

std::string PathTree::path_of(Id branch) const {
  std::string path;
  for (; branch != top; branch = branches_[branch].parent)
    path.insert(0, graph_.text(branches_[branch].step.text));
  return path;
}

}  // namespace heapspy
