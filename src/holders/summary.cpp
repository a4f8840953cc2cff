#include "holders/summary.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "base/text.h"

namespace heapspy {

std::string Summary::type_of(Id id) const {
  if (tree_[id].step.kind == RouteStep::Kind::nameless_root && tree_[id].is_mixed) return "";
  const std::string& declared = graph_.text(tree_[id].step.type);
  const std::string& found = graph_.text(graph_.facts_of(tree_[id].kind).name);
  return declared.empty() || (declared == "void*" && !found.empty()) ? found : declared;
}

Summary::Id Summary::root_of(Id id) const {
  while (tree_[id].depth > 1) id = tree_[id].parent;
  return id;
}

Holder Summary::describe(Id id, std::span<const Id> apart) const {
  constexpr std::size_t most_users = 3;
  PathTree::Branch branch = tree_[id];
  for (const Id child : apart) {
    const PathTree::Branch& part = tree_[child];
    branch.bytes -= part.bytes;
    branch.blocks -= part.blocks;
    branch.guessed_bytes -=
        part.step.kind == RouteStep::Kind::unknown ? part.bytes : part.guessed_bytes;
    branch.shared_bytes -= part.shared_bytes;
    branch.shared_blocks -= part.shared_blocks;
    branch.forked_bytes -= part.forked_bytes;
  }
  const auto shared =
      std::clamp<std::int64_t>(branch.shared_bytes, 0, static_cast<std::int64_t>(branch.bytes));
  Holder holder{
      .path = tree_.path_of(id),
      .type = type_of(id),
      .blocks = branch.blocks - std::min<std::uint64_t>(
                                    std::max<std::int64_t>(branch.shared_blocks, 0), branch.blocks),
      .retained_bytes = branch.bytes - shared,
      .certain = branch.guessed_bytes <= branch.bytes / 50,
      .named = tree_[root_of(id)].step.kind == RouteStep::Kind::variable};
  holder.proportional_bytes = own_part(branch.bytes, branch.forked_bytes);
  if (shared > 0) holder.shared_bytes = shared;
  const auto sharer = shared > 0 ? tree_.sharer_of(id) : std::nullopt;
  const Id other = sharer ? accumulation_.holder_of(*sharer) : PathTree::top;
  if (other != PathTree::top && other != id) holder.shared_with = tree_.path_of(other);
  // A chain of guesses is no collection.
  if (!apart.empty() || holder.type.empty()) return holder;
  Elements elements = find_elements(graph_, tree_, id);
  if (elements.count > 0) holder.entries = elements.count;
  if (!elements.type.empty()) holder.element_type = std::move(elements.type);
  for (const auto& [user, pointers] : tree_.users_of(id))
    holder.used_by.push_back({tree_.path_of(user), pointers});
  std::ranges::stable_sort(holder.used_by, std::greater(), &HolderUser::entries);
  holder.used_by.resize(std::min(holder.used_by.size(), most_users));
  return holder;
}

// It does hold its target, or is as good as the guess that does.
bool Summary::may_hold(Node from, const HeapGraph::Edge& edge) const {
  const Ownership::Link held = ownership_.links[edge.to];
  const bool is_strong =
      edge.role == Role::none ? graph_.is_strongest(edge) : edge.role != Role::use;
  return is_strong && (held.is_guess() || held.holder == from || edge.role == Role::link);
}

// All that each of up to 32 holders may hold, in one search. It stops at what another holds by a
// declared pointer, and at the structures that the holder lies in, which its blocks point back to.
std::vector<std::uint64_t> Summary::measure_reach(std::span<const Accumulation::Point> holders,
                                                  const ScanProgress& progress) const {
  std::vector<std::uint32_t> of_branch(tree_.size());
  std::vector<std::uint32_t> closed_to(tree_.size());
  for (std::size_t index = 0; index < holders.size(); ++index) {
    const Id id = holders[index].branch;
    of_branch[id] |= 1U << index;
    for (const Id child : holders[index].apart) closed_to[child] |= 1U << index;
    for (Id above = tree_[id].parent; above != PathTree::top; above = tree_[above].parent)
      closed_to[above] |= 1U << index;
  }
  for (Id id = 1; id < tree_.size(); ++id)
    of_branch[id] |= of_branch[tree_[id].parent] & ~closed_to[id];
  LargeArray<std::uint32_t> reached_by(graph_.size());
  for (Node node = 0; node < graph_.size(); ++node) {
    if (tree_.branch_of(node) != absent) reached_by[node] = of_branch[tree_.branch_of(node)];
  }
  std::deque<Node> waiting;
  std::uint64_t steps = 0;
  const auto spread = [&](Node from, Node done) {
    if (++steps % (1 << 14) == 0)
      progress("measuring the holders", static_cast<double>(done) / graph_.size());
    if (reached_by[from] == 0) return;
    graph_.for_each_edge(from, [&](const HeapGraph::Edge& edge) {
      std::uint32_t more = reached_by[from] & ~reached_by[edge.to];
      if (more == 0 || tree_.branch_of(edge.to) == absent) return;
      more &= ~closed_to[tree_.branch_of(edge.to)];
      if (more == 0 || !may_hold(from, edge)) return;
      reached_by[edge.to] |= more;
      if (edge.to <= done) waiting.push_back(edge.to);
    });
  };
  for (Node node = 0; node < graph_.size(); ++node) spread(node, node);
  for (; !waiting.empty(); waiting.pop_front()) spread(waiting.front(), graph_.size());

  std::vector<std::uint64_t> bytes(holders.size());
  index_.for_each([&](Node cell, AddressRange contents) {
    for (std::uint32_t rest = reached_by[cell]; rest != 0; rest &= rest - 1)
      bytes[std::countr_zero(rest)] += contents.size();
  });
  return bytes;
}

std::vector<std::string> Summary::sample_text(Id holder, const MemoryReader& memory) const {
  constexpr std::size_t most_samples = 4;
  constexpr std::size_t longest = 60;
  std::multimap<std::pair<std::uint32_t, std::uint64_t>, Id> nearest_first;
  for (Id id = holder; id < tree_.size(); ++id) {
    if (tree_[id].text.start && tree_.is_within(id, holder))
      nearest_first.insert({{tree_[id].depth, ~tree_[id].own_bytes}, id});
  }
  std::vector<std::string> samples;
  const std::size_t own_length = tree_.path_of(holder).size();
  for (const auto& [order, id] : nearest_first) {
    if (samples.size() == most_samples) break;
    const Bytes bytes = memory.read_bytes(tree_[id].text.start,
                                          std::min<std::uint64_t>(longest, tree_[id].text.size()));
    const auto start = std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte >= ' '; });
    const std::string text(start, std::find(start, bytes.end(), 0));
    const std::string place(trim(tree_.path_of(id).substr(own_length)));
    samples.push_back((place.empty() ? "" : place + ": ") + '"' + printable(text) + '"');
  }
  return samples;
}

std::vector<Holder> Summary::holders(const MemoryReader* contents,
                                     const ScanProgress& progress) const {
  constexpr std::size_t most_holders = 32;
  std::vector<Accumulation::Point> points = accumulation_.holders();
  points.resize(std::min(points.size(), most_holders));
  std::vector<Holder> holders;
  std::vector<Accumulation::Point> uncertain;
  for (const Accumulation::Point& point : points) {
    const Id id = point.branch;
    Holder& holder = holders.emplace_back(describe(id, point.apart));
    if (!holder.certain) uncertain.push_back(point);
    if (contents != nullptr) holder.contents = sample_text(id, *contents);
  }
  const auto reach =
      uncertain.empty() ? std::vector<std::uint64_t>() : measure_reach(uncertain, progress);
  for (auto next = reach.begin(); Holder & holder : holders) {
    if (!holder.certain) holder.reachable_bytes = *next++;
  }
  return holders;
}

std::vector<HolderBranch> Summary::pruned_tree() const {
  const std::uint64_t smallest = std::max<std::uint64_t>(tree_[PathTree::top].bytes / 1000, 1);
  std::vector<HolderBranch> kept;
  std::vector<std::optional<std::uint32_t>> place_of(tree_.size());
  std::optional<std::uint32_t> the_rest;
  std::map<std::uint32_t, double> of_others;
  for (Id id = 1; id < tree_.size(); ++id) {
    const PathTree::Branch& branch = tree_[id];
    std::optional<std::uint32_t>& place = place_of[id] = place_of[branch.parent];
    if (branch.bytes >= smallest) {
      std::string_view name = graph_.text(branch.step.text);
      if (branch.depth > 1)
        name.remove_prefix(std::min(name.find_first_not_of(" ->."), name.size()));
      HolderBranch& added = kept.emplace_back(place, std::string(name), type_of(id));
      added.path = tree_.path_of(id);
      if (branch.step.id != Name::none) added.id = graph_.text(branch.step.id);
      if (const Module* const module = branch.step.module) {
        added.module = module->path;
        added.build_id = module->image->build_id();
        added.address = branch.step.file_address;
      }
      place = kept.size() - 1;
    } else if (branch.own_bytes == 0) {
      continue;
    } else if (!place) {
      if (!the_rest) kept.push_back({.name = "smaller holders"});
      place = the_rest = the_rest.value_or(kept.size() - 1);
    }
    kept[*place].bytes += branch.own_bytes;
    kept[*place].blocks += branch.own_blocks;
    of_others[*place] += branch.own_forked_bytes;
  }
  for (const auto& [place, bytes] : of_others)
    kept[place].proportional_bytes = own_part(kept[place].bytes, bytes);
  return kept;
}

// The hint that would give this branch a type. Behind a library's container, it is one for the
// elements of the user's field or variable: the library's own field serves all such containers.
std::optional<OpaqueField> Summary::hint_for(Id id) const {
  bool is_for_elements = false;
  for (; id != PathTree::top && (tree_[id].step.kind == RouteStep::Kind::element ||
                                 tree_[id].step.kind == RouteStep::Kind::unknown);
       id = tree_[id].parent)
    is_for_elements |= tree_[id].step.kind == RouteStep::Kind::unknown;
  const RouteStep& step = tree_[id].step;
  if (step.declared == nullptr) return std::nullopt;
  const Type* const target = *step.declared->target;
  const bool is_opaque = tree_[id].is_sealed || (target != nullptr && *target->is_library);
  if (is_for_elements && !is_opaque) return std::nullopt;
  std::string name = graph_.text(step.kind == RouteStep::Kind::variable ? step.text : step.field);
  if (name.empty()) return std::nullopt;
  if (step.owner != nullptr && !step.owner->is_rust) name.replace(name.rfind("::"), 2, ".");
  return OpaqueField{name + (is_opaque || step.owner == nullptr ? "[]" : ""),
                     graph_.text(step.type)};
}

// The fields that lead from a typed block to the most that has no type, and is no text.
std::vector<OpaqueField> Summary::opaque_fields() const {
  constexpr std::size_t most_fields = 3;
  std::map<std::string, OpaqueField> by_field;
  std::vector<bool> is_counted(tree_.size());
  for (Id id = 1; id < tree_.size(); ++id) {
    const PathTree::Branch& branch = tree_[id];
    is_counted[id] = is_counted[branch.parent];
    const bool has_untyped =
        std::ranges::any_of(branch.populations, [&](const PathTree::Population& each) {
          const KindFacts& facts = graph_.facts_of(each.kind);
          return each.kind != BlockKind::none && facts.name == Name::none && !facts.is_text;
        });
    const auto hint = has_untyped && !is_counted[id] && branch.untyped_bytes > branch.own_bytes / 2
                          ? hint_for(id)
                          : std::nullopt;
    if (!hint) continue;
    is_counted[id] = true;
    by_field.try_emplace(hint->field, *hint).first->second.bytes += branch.untyped_bytes;
  }
  std::vector<OpaqueField> fields;
  for (auto& [name, field] : by_field) {
    if (field.bytes >= tree_[PathTree::top].bytes / 20) fields.push_back(std::move(field));
  }
  std::ranges::stable_sort(fields, std::greater(), &OpaqueField::bytes);
  fields.resize(std::min(fields.size(), most_fields));
  return fields;
}

SiteHolder Summary::as_holder(Id id, Id branch) const {
  const RouteStep& root = tree_[root_of(id)].step;
  if (root.kind != RouteStep::Kind::variable && id == root_of(id))
    return {.is_internal = root.is_internal, .is_garbage = root.is_garbage};
  bool is_internal = false;
  for (Id above = branch; above != PathTree::top; above = tree_[above].parent)
    is_internal = is_internal || tree_[above].step.is_internal;
  // A key is often made far from the line that stores a value under it, so it counts as deeper.
  std::uint32_t depth = 0;
  for (Id above = branch; tree_[above].depth > tree_[id].depth; above = tree_[above].parent)
    depth += tree_[above].step.is_key ? 2 : 1;
  return {.path = tree_.path_of(id),
          .type = type_of(id),
          .is_typed = tree_[id].step.type != Name::none ||
                      (tree_[id].step.is_python && !type_of(id).empty()),
          .depth = depth,
          .root = root.root,
          .variable = root.kind == RouteStep::Kind::variable ? graph_.text(root.text) : "",
          .is_python = root.is_python,
          .is_internal = is_internal,
          .is_garbage = root.is_garbage};
}

}  // namespace heapspy
