#include "holders/elements.h"

#include <algorithm>

#include "types/relations.h"

namespace heapspy {
namespace {

using Id = PathTree::Id;
using Population = PathTree::Population;

constexpr std::uint64_t fewest_linked = 4;

const Type& named_type(const Type& type) {
  return *type.wrapped != nullptr ? **type.wrapped : type;
}

bool is_users(const Type& type) {
  return type.kind == Type::Kind::record && !type.is_generic && !*type.is_library &&
         !is_bare_link(type);
}

// The child with most of its bytes, unless that is a field of an element, or of a plain structure.
std::optional<Id> inner_branch(const PathTree& tree, Id id) {
  std::optional<Id> inner;
  for (const Id child : tree[id].children) {
    const RouteStep& step = tree[child].step;
    const bool is_storage =
        step.kind != RouteStep::Kind::field || (step.owner != nullptr && step.owner->is_generic);
    if (is_storage && !step.is_key && (!inner || tree[child].bytes > tree[*inner].bytes))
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
      : graph_(graph), tree_(tree), declared_(declared_element(graph, tree[start])) {
    for (std::optional<Id> id = start; id && !is_done_; id = inner_branch(tree, *id)) {
      meets_container_ |= *id != start && tree[*id].entries > 0 && best_.count < fewest_linked;
      look_at(tree[*id], *id == start);
    }
  }

  Elements result() const {
    if (is_done_ || declared_ == nullptr) return best_;
    // What each element points to may be there once, twice or not at all.
    return {declared_->name, is_counted_ ? best_.count : 0};
  }
  bool is_generic_container() const {
    return declared_ != nullptr && best_.count >= fewest_linked && !meets_container_;
  }

 private:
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

  void weigh(const Population& population) {
    const KindFacts& facts = graph_.facts_of(population.kind);
    const Type* const type =
        facts.type != nullptr && !facts.is_storage ? &named_type(*facts.type) : nullptr;
    const bool is_element =
        type != nullptr ? is_users(*type) || (declared_ != nullptr && is_same(*type, *declared_))
                        : facts.is_object;
    if (is_element && 2 * population.count >= best_.count) {
      best_ = {graph_.text(facts.name), population.count};
      is_done_ = true;
    } else if (population.count > best_.count + best_.count / 4 && !is_counted_) {
      // A library's node is no name for what it carries.
      const bool is_node = population.is_linked && type != nullptr;
      best_ = {is_node ? "" : graph_.text(facts.name), population.count};
      is_counted_ = population.is_linked;
    }
  }

  const HeapGraph& graph_;
  const PathTree& tree_;
  const Type* declared_;
  Elements best_;
  bool is_counted_ = false;  // They are linked nodes, one for each element.
  bool is_done_ = false;
  bool meets_container_ = false;
};

}  // namespace

Elements find_elements(const HeapGraph& graph, const PathTree& tree, Id branch) {
  const PathTree::Branch& it = tree[branch];
  // A standard container may be only a part of it, as an exception's arguments are.
  const bool has_longer_chain = std::ranges::any_of(it.populations, [&](const Population& each) { return each.is_linked && each.count > it.entries; });
  if (it.entries == 0 || has_longer_chain || (it.is_sealed && it.containers > std::max<std::uint64_t>(it.nodes, 1)))
    return ElementSearch(graph, tree, branch).result();
  const Type* const declared = declared_element(graph, it);
  if (declared != nullptr && declared->kind != Type::Kind::pointer)
    return {declared->name, it.entries};
  const auto inner = inner_branch(tree, branch);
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
