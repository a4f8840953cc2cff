#include "holders/elements.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "types/relations.h"

namespace heapspy {
namespace {

using Id = PathTree::Id;
using Population = PathTree::Population;

constexpr std::uint64_t fewest_linked = 4;

bool is_users(const Type& type) {
  return type.kind == Type::Kind::record && !type.is_generic && !*type.is_library &&
         !is_bare_link(type);
}

// It is no field of an element, or of a plain structure.
bool is_storage(const RouteStep& step) {
  return !step.is_key &&
         (step.kind != RouteStep::Kind::field || (step.owner != nullptr && step.owner->is_generic));
}

// The child with the most bytes of those.
std::optional<Id> inner_branch(const PathTree& tree, Id id) {
  std::optional<Id> inner;
  for (const Id child : tree[id].children) {
    if (is_storage(tree[child].step) && (!inner || tree[child].bytes > tree[*inner].bytes))
      inner = child;
  }
  return inner;
}

// What its declared type, or that behind the pointer, says that it holds. Or null.
const Type* declared_element(const HeapGraph& graph, const PathTree::Branch& branch) {
  for (const Population& population : branch.populations) {
    const KindFacts& facts = graph.facts_of(population.kind);
    if (facts.is_storage && !facts.is_text && branch.entries > 0) return element_of(*facts.type);
  }
  const Type* declared = branch.step.declared;
  if (declared != nullptr && *declared->target != nullptr) declared = *declared->target;
  if (declared == nullptr || !declared->is_generic) return nullptr;
  const Type* const element = element_of(*declared);
  return element != nullptr || !declared->is_standard ? element : element_of(payload_of(*declared));
}

// For Python, whose containers declare nothing: the class of most of them.
std::string usual_class(const HeapGraph& graph, const PathTree::Branch& branch) {
  std::map<Name, std::uint64_t> counts;
  for (const Population& population : branch.populations) {
    const KindFacts& facts = graph.facts_of(population.kind);
    if (!facts.is_part) counts[facts.name] += population.count;
  }
  for (const auto& [name, count] : counts) {
    if (10 * count >= 9 * branch.nodes) return graph.text(name);
  }
  return "";
}

class ElementSearch {
 public:
  ElementSearch(const HeapGraph& graph, const PathTree& tree, Id start)
      : graph_(graph), tree_(tree), start_(start), declared_(declared_element(graph, tree[start])) {
    for (std::optional<Id> id = start; id && !is_done_; id = inner_branch(tree, *id)) {
      meets_container_ |= *id != start && tree[*id].entries > 0 && best_.count < fewest_linked;
      look_at(tree[*id], *id == start);
    }
  }

  // What each element points to may be there once, twice or not at all. So a count of that is only
  // good for picking out the container's own, and that also puts a near count right.
  Elements result() const {
    constexpr std::uint64_t most_parts = 4;
    if (declared_ == nullptr) return best_;
    const bool is_near = is_counted_ || is_of_blocks_;
    Elements result{is_done_ ? best_.type : declared_->name, is_near || is_done_ ? best_.count : 0};
    if (tree_[start_].counters.size() != 1) return result;
    const HeapGraph::Counters& counters = *tree_[start_].counters.front();
    const double likely_parts = is_near ? 1 : parts_of_each(counters.node);
    std::optional<std::tuple<double, unsigned, double>> best_fit;
    // A container may keep a flag in the lowest bit of its size, as Abseil's do.
    for (unsigned flags = 0; flags <= (is_near ? 0 : 1); ++flags) {
      for (const std::uint64_t value : counters.values) {
        const std::uint64_t size = value >> flags;
        for (std::uint64_t parts = 1; parts <= (is_near ? 1 : most_parts) && size > 0; ++parts) {
          const double error =
              std::abs(static_cast<double>(best_.count) / static_cast<double>(size * parts) - 1);
          const std::tuple fit(std::abs(static_cast<double>(parts) - likely_parts), flags, error);
          if (error >= (is_near ? 0.1 : 0.002) || (best_fit && fit >= *best_fit)) continue;
          best_fit = fit;
          result.count = size;
        }
      }
    }
    return result;
  }
  bool is_generic_container() const {
    return declared_ != nullptr && best_.count >= fewest_linked && !meets_container_;
  }

 private:
  // How many pointers to the counted blocks lie within one element's length in its storage.
  double parts_of_each(Node container) const {
    std::uint64_t pointers = 0;
    std::uint64_t elements = 0;
    graph_.for_each_edge(container, [&](const HeapGraph::Edge& storage) {
      if (tree_.branch_of(storage.to) != start_) return;
      std::set<std::uint64_t> offsets;
      graph_.for_each_edge(storage.to, [&](const HeapGraph::Edge& part) {
        if (part.from_offset != HeapGraph::far && graph_[part.to].kind == counted_kind_)
          offsets.insert(part.from_offset);
      });
      pointers += offsets.size();
      for (auto first = offsets.begin(); first != offsets.end(); ++elements)
        first = offsets.upper_bound(*first + std::max<std::uint64_t>(declared_->size, 1) - 1);
    });
    return elements > 0 ? static_cast<double>(pointers) / static_cast<double>(elements) : 1;
  }

  void look_at(const PathTree::Branch& branch, bool is_start) {
    // The branch's own blocks are one to a field, where there are many such fields.
    const std::uint64_t most_single =
        is_start && !branch.is_chain ? std::max<std::uint64_t>(branch.nodes, 1) : 1;
    std::vector<Population> populations = branch.populations;
    std::ranges::stable_sort(populations, std::greater(), [](const Population& each) {
      return std::pair(each.is_linked, each.count);
    });
    for (const Population& population : populations) {
      if (population.kind != BlockKind::none && population.count > most_single && !is_done_)
        weigh(population);
    }
    // Elements that lie side by side have no blocks to count, but what they point to has.
    if (is_done_ || branch.step.kind != RouteStep::Kind::element || branch.step.declared == nullptr)
      return;
    const Type& element = payload_of(*branch.step.declared);
    if (!is_users(element)) return;
    std::uint64_t count = branch.nodes;
    for (const Id child : branch.children) count = std::max(count, tree_[child].nodes);
    if (count == 0 || count < best_.count) return;
    best_ = {element.name, count};
    is_done_ = true;
  }

  // A tree of arrays has some at each level.
  std::uint64_t count_below(Id id, BlockKind kind) const {
    const auto own = std::ranges::find(tree_[id].populations, kind, &Population::kind);
    std::uint64_t count = own != tree_[id].populations.end() ? own->count : 0;
    for (const Id child : tree_[id].children)
      count += is_storage(tree_[child].step) ? count_below(child, kind) : 0;
    return count;
  }

  void weigh(const Population& population) {
    const KindFacts& facts = graph_.facts_of(population.kind);
    const Type* const type =
        facts.type != nullptr && !facts.is_storage ? &unwrapped(*facts.type) : nullptr;
    const bool is_element =
        type != nullptr
            ? is_users(*type) || (declared_ != nullptr && is_same(payload_of(*type), *declared_))
            : facts.is_object;
    if (is_element && 2 * population.count >= best_.count) {
      best_ = {type != nullptr ? payload_of(*type).name : graph_.text(facts.name),
               count_below(start_, population.kind)};
      is_done_ = is_of_blocks_ = true;
    } else if (population.count > best_.count + best_.count / 4 && !is_counted_) {
      // A library's node is no name for what it carries.
      const bool is_node = population.is_linked && type != nullptr;
      best_ = {is_node ? "" : graph_.text(facts.name), population.count};
      counted_kind_ = population.kind;
      is_counted_ = population.is_linked;
    }
  }

  const HeapGraph& graph_;
  const PathTree& tree_;
  const Id start_;
  const Type* declared_;
  Elements best_;
  BlockKind counted_kind_ = BlockKind::none;
  bool is_counted_ = false;    // They are linked nodes, one for each element.
  bool is_of_blocks_ = false;  // They are the elements themselves.
  bool is_done_ = false;
  bool meets_container_ = false;
};

}  // namespace

Elements find_elements(const HeapGraph& graph, const PathTree& tree, Id branch) {
  const PathTree::Branch& it = tree[branch];
  // A standard container may be only a part of it, as an exception's arguments are.
  const bool has_longer_chain = std::ranges::any_of(it.populations, [&](const Population& each) {
    return each.is_linked && each.count > it.entries;
  });
  if (it.entries == 0 || has_longer_chain ||
      (it.is_sealed && it.containers > std::max<std::uint64_t>(it.nodes, 1)))
    return ElementSearch(graph, tree, branch).result();
  const Type* const declared = declared_element(graph, it);
  auto inner = inner_branch(tree, branch);
  // A map's value lies in a pair.
  if (const auto value =
          inner && tree[*inner].own_blocks == 0 ? inner_branch(tree, *inner) : std::nullopt;
      value && tree[*value].step.owner != nullptr)
    inner = value;
  // Its plain pointers may each be the head of a chain, as a table's buckets are.
  const bool has_chains = inner && tree[*inner].is_chain && tree[*inner].step.declared != nullptr &&
                          tree[*inner].step.declared->kind == Type::Kind::pointer &&
                          tree[*inner].nodes > it.entries;
  if (has_chains) return {usual_class(graph, tree[*inner]), tree[*inner].nodes};
  if (declared != nullptr && declared->kind != Type::Kind::pointer)
    return {declared->name, it.entries};
  const std::string found = inner ? usual_class(graph, tree[*inner]) : "";
  return {found.empty() && declared != nullptr ? declared->name : found, it.entries};
}

bool is_generic_container(const HeapGraph& graph, const PathTree& tree, Id branch) {
  const Type* declared = tree[branch].step.declared;
  if (declared != nullptr) declared = &payload_of(*declared);
  return declared != nullptr && declared->is_generic && !*declared->is_library &&
         ElementSearch(graph, tree, branch).is_generic_container();
}

}  // namespace heapspy
