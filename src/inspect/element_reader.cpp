#include "inspect/element_reader.h"

#include <algorithm>
#include <array>
#include <bit>

#include "holders/python_storage.h"

namespace heapspy {
namespace {

// The program's own structure is a better name for an element than anything that it points to. A
// template may be someone's smart pointer, and Rust's wide references are structures too.
bool stands_for_itself(const Type& type) {
  return type.kind == Type::Kind::record && !type.is_standard && !type.is_generic &&
         std::holds_alternative<form::Record>(*type.form) && !type.name.starts_with('&');
}

}  // namespace

ElementReader::ElementReader(const ProcessImage& image, const HeapModel& model,
                             const HeldBlocks& blocks, const ScanProgress& progress)
    : image_(image),
      model_(model),
      blocks_(blocks),
      progress_(progress),
      is_taken_(model.graph.size()) {}

void ElementReader::tick() {
  if (++ticks_ % (1 << 14) == 0)
    progress_("finding the largest elements", static_cast<double>(current_) / graph_.size());
}

void ElementReader::for_each(Node node, Visit visit) {
  current_ = node;
  tick();
  find_shared(node);
  const KindFacts& facts = graph_.kind_of(node);
  const PythonObjects* const python = model_.heap.python.get();
  if (graph_.is_cell(node) && python != nullptr && (*python)[node]) {
    const python::Shape shape = python->class_of((*python)[node]).shape;
    if (shape == python::Shape::dict || shape == python::Shape::ordered_dict)
      visit_dict(node, visit);
  } else if (graph_.is_cell(node) && facts.is_storage) {
    visit_storage(node, *facts.type, visit);
  } else if (const Type* const element = array_element(node)) {
    visit_array(node, *element, index_.contents(node), visit);
  }
  blocks_.for_each_child(node, [&](Node child) {
    visit_child(node, child, visit);
    is_taken_[child] = false;
  });
  if (shared_.empty()) return;
  graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    Element element{.collection = tree_.branch_of(node)};
    if (graph_.step(edge.route).before == Route::none) take_shared(edge.to, element);
    if (element.is_shared) visit(element, {});
  });
}

// An element that another holder keeps as firmly is still this one's, and may be its largest. But a
// pointer to what the collection itself hangs from is only a way back.
void ElementReader::find_shared(Node node) {
  shared_.clear();
  const PathTree::Id own = tree_.branch_of(node);
  graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    const RouteStep& last = graph_.step(edge.route);
    const RouteStep& first = last.before != Route::none ? graph_.step(last.before) : last;
    if (first.kind != RouteStep::Kind::element || first.is_key || first.before != Route::none ||
        edge.hold < Hold::raw || !graph_.is_cell(edge.to))
      return;
    const PathTree::Id other = tree_.branch_of(edge.to);
    if (other != absent && edge.hold == model_.ownership.links[edge.to].hold &&
        !tree_.is_within(other, own) && !tree_.is_within(own, other))
      shared_.insert(edge.to);
  });
}

void ElementReader::take_shared(Node target, Element& element) {
  if (element.is_shared || shared_.erase(target) == 0) return;
  element.bytes += blocks_.element_bytes(target);
  element.block = target;
  element.is_shared = true;
}

// What a field of a structure shares, such as the settings of all, is no part of an element.
void ElementReader::take_shared_value(Element& element) {
  if (shared_.empty() || stands_for_itself(*element.value.type)) return;
  const AddressRange value = element.value.range();
  for (Address at = value.start; at + word_size <= value.end; at = at + word_size)
    take_shared(cell_at(memory_.read_pointer(at)), element);
}

Node ElementReader::cell_at(Address address) const {
  const auto place = address ? index_.find(address) : std::nullopt;
  return place ? place->cell : absent;
}

// Each "[]" between a node and its child is a collection, of which that is an element. So is an
// array without a type, as far as can be told.
void ElementReader::visit_child(Node node, Node child, Visit visit) {
  constexpr std::uint64_t few_arrays = 64;
  tick();
  const PathTree::Id own = tree_.branch_of(node);
  const PathTree::Id start = tree_.branch_of(child);
  if (blocks_.bytes(child) == 0 || tree_[start].is_chain || !tree_.is_within(start, own)) return;
  const bool may_be_array = !graph_.has_type(node) && tree_[own].own_blocks <= few_arrays;
  for (PathTree::Id id = start; id != own; id = tree_[id].parent) {
    const RouteStep::Kind kind = tree_[id].step.kind;
    const bool is_element =
        kind == RouteStep::Kind::element || (kind == RouteStep::Kind::unknown && may_be_array);
    if (!is_element || (is_taken_[child] && tree_[id].parent == own)) continue;
    visit({.collection = tree_[id].parent,
           .bytes = blocks_.bytes(child),
           .block = blocks_.first_block(child)},
          {&child, 1});
  }
}

// A pointer to a container's own node leads to the container.
Node ElementReader::child_leading_to(Node node, Node cell) const {
  constexpr int deepest_container = 8;
  Node child = cell;
  for (int depth = 0; child != absent && depth < deepest_container; ++depth) {
    const Node holder = blocks_.holder_of(child);
    if (holder == node) return child;
    child = holder != absent && !graph_.is_cell(holder) ? holder : absent;
  }
  return absent;
}

template <typename Found>
void ElementReader::for_each_child_in(Node node, AddressRange range, const Found& found) const {
  for (Address at = range.start.align_up(word_size); at + word_size <= range.end;
       at = at + word_size) {
    if (const Node child = child_at(node, memory_.read_pointer(at)); child != absent) found(child);
  }
}

void ElementReader::take(Node child, Element& element) {
  if (child == absent || is_taken_[child]) return;
  is_taken_[child] = true;
  taken_.push_back(child);
  element.bytes += blocks_.bytes(child);
}

ElementReader::Entry ElementReader::split(const Type& element, Address address, bool is_own_key) {
  const ValuePlace whole{address, &element};
  const bool is_pair = element.fields.size() == 2 &&
                       (element.is_rust ? is_own_key : element.name.starts_with("std::pair<"));
  if (!is_pair) return {is_own_key ? whole : ValuePlace(), whole};
  return {{address + element.fields[0].offset, element.fields[0].type},
          {address + element.fields[1].offset, element.fields[1].type}};
}

Node ElementReader::block_of(const Element& element) const {
  const Type* const type = element.value.type;
  if (element.block != absent || type == nullptr || !type->has_pointers || stands_for_itself(*type))
    return element.block;
  Node largest = absent;
  for_each_child_in(element.storage, element.value.range(), [&](Node child) {
    // That is a list, whose first member the value points to.
    if (graph_[child].is_collection) child = cell_at(memory_.read_pointer(element.value.address));
    if (child != absent && graph_.is_cell(child) &&
        (largest == absent || blocks_.bytes(child) > blocks_.bytes(largest)))
      largest = child;
  });
  return largest;
}

// If the entry no longer points to what it was measured by, its key is now another's.
std::optional<std::string> ElementReader::key_of(const Element& element) const {
  bool is_intact = !image_.is_running || element.is_shared || element.storage == absent ||
                   !blocks_.has_children(element.storage);
  for (const ValuePlace& part : {element.key, element.value})
    for_each_child_in(element.storage, part.range(), [&](Node /*child*/) { is_intact = true; });
  return is_intact ? read_key(image_, memory_, element.key) : std::nullopt;
}

// A hash table's array has the kind of its nodes, and is the one that the container does not count.
// The walk comes to it just after the first node, and a node's oldest edges come last.
bool ElementReader::is_bucket_array(Node node) {
  const Node container = blocks_.holder_of(node);
  const auto [known, is_new] = bucket_arrays_.try_emplace(container, absent);
  if (!is_new) return known->second == node;
  std::uint64_t edges = 0;
  std::pair<Node, Node> oldest{absent, absent};
  graph_.for_each_edge(container, [&](const HeapGraph::Edge& edge) {
    ++edges;
    oldest = {edge.to, oldest.first};
  });
  if (edges > graph_[container].entries) known->second = edges > 1 ? oldest.second : oldest.first;
  return known->second == node;
}

void ElementReader::visit_node(Node node, const form::Nodes& form, Visit visit) {
  if (form.buckets && !blocks_.has_children(node) && is_bucket_array(node)) return;
  const AddressRange block = index_.contents(node);
  const bool is_keyed = form.buckets || form.links.size() > 1;
  const auto [key, value] = split(*form.element, block.start + form.payload, is_keyed);
  blocks_.for_each_child(node, [&](Node child) { is_taken_[child] = true; });
  Element element{.collection = tree_.branch_of(node),
                  .bytes = blocks_.bytes(node),
                  .storage = node,
                  .key = key,
                  .value = value};
  // A running process may have hidden a node from the walk. That is then guessed to hang from its
  // neighbour's link, and is no part of that element.
  graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    if (edge.hold > Hold::guessed || edge.from_offset >= form.payload) return;
    const Node child = child_leading_to(node, edge.to);
    if (child != absent)
      element.bytes -= std::min(blocks_.bytes(child), element.bytes - block.size());
  });
  take_shared_value(element);
  visit(element, {&node, 1});
}

// Null unless the block is a plain array, as C has them, whose elements hold something.
const Type* ElementReader::array_element(Node node) const {
  if (!graph_.is_cell(node) || !graph_.has_type(node) || graph_.kind_of(node).type != nullptr)
    return nullptr;
  const Type* element = nullptr;
  graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
    const RouteStep* first = &graph_.step(edge.route);
    while (first->before != Route::none) first = &graph_.step(first->before);
    if (first->kind == RouteStep::Kind::element) element = first->declared;
  });
  return element;
}

void ElementReader::visit_storage(Node node, const Type& container, Visit visit) {
  if (const auto* const nodes = std::get_if<form::Nodes>(&*container.form))
    return visit_node(node, *nodes, visit);
  if (!blocks_.has_children(node) && shared_.empty()) return;
  const AddressRange block = index_.contents(node);
  if (const auto* const span = std::get_if<form::Span>(&*container.form)) {
    const Address first = block.start + span->header;
    if (!span->ring) {
      visit_array(node, *span->element, {first, first + graph_[node].entries * span->element->size},
                  visit);
    } else if (!has_stale_slots(node)) {
      visit_array(node, *span->element, block, visit);
    }
  } else if (const auto* const deque = std::get_if<form::Deque>(&*container.form)) {
    if (!has_stale_slots(node)) visit_array(node, *deque->element, block, visit);
  } else if (const auto* const table = std::get_if<form::Table>(&*container.form)) {
    visit_table(node, *table->element, visit);
  } else if (const auto* const btree = std::get_if<form::BTree>(&*container.form)) {
    visit_btree(node, *btree, visit);
  }
}

// A queue's block does not say which of its slots are in use. One that has been left keeps its
// pointers, and their blocks may now be another slot's.
bool ElementReader::has_stale_slots(Node node) {
  // A vector has up to three pointers to its block, side by side.
  std::array<Node, 2> recent{absent, absent};
  std::size_t found = 0;
  bool is_twice = false;
  for_each_child_in(node, index_.contents(node), [&](Node child) {
    is_twice = is_twice || (is_taken_[child] && std::ranges::count(recent, child) == 0);
    is_taken_[child] = true;
    recent.at(found++ % recent.size()) = child;
  });
  blocks_.for_each_child(node, [&](Node child) { is_taken_[child] = false; });
  return is_twice;
}

void ElementReader::visit_array(Node node, const Type& element, AddressRange slots, Visit visit) {
  if (element.size == 0 || (element.size <= word_size && !stands_for_itself(element))) return;
  slots.end = std::min(slots.end, index_.contents(node).end);
  for (Address at = slots.start; at + element.size <= slots.end; at = at + element.size)
    visit_entry(node, {at, at + element.size}, split(element, at, false), visit);
}

// A power of two of slots is followed by a control byte for each, whose top bit is set unless it is
// full. The first slot is the highest.
void ElementReader::visit_table(Node node, const Type& element, Visit visit) {
  const AddressRange block = index_.contents(node);
  const std::uint64_t count = std::bit_floor(block.size() / (element.size + 1));
  const Address control = block.start + count * element.size;
  for (std::uint64_t index = 0; index < count; ++index) {
    const Address at = control - (index + 1) * element.size;
    if (memory_.read<std::uint8_t>(control + index).value_or(0x80) < 0x80)
      visit_entry(node, {at, at + element.size}, split(element, at, true), visit);
  }
}

void ElementReader::visit_btree(Node node, const form::BTree& form, Visit visit) {
  const Address start = index_.contents(node).start;
  const std::uint64_t used = memory_.read<std::uint16_t>(start + form.used).value_or(0);
  for (std::uint64_t index = 0; index < std::min(used, form.most_used); ++index) {
    const auto place = [&](const Field& column) {
      return ValuePlace{start + column.offset + index * column.type->size, column.type};
    };
    const Entry entry{place(form.columns.front()), place(form.columns.back())};
    visit_entry(node, (entry.value.type->size > 0 ? entry.value : entry.key).range(), entry, visit);
  }
}

void ElementReader::visit_entry(Node node, AddressRange slot, Entry entry, Visit visit) {
  tick();
  // Rust's sets are maps whose values are empty.
  if (entry.value.type->size == 0) entry.value = entry.key;
  const bool is_key_apart = entry.key.address && !slot.contains(entry.key.address);
  Element element{.collection = tree_.branch_of(node),
                  .bytes = slot.size() + (is_key_apart ? entry.key.range().size() : 0),
                  .storage = node,
                  .slot = slot,
                  .key = entry.key,
                  .value = entry.value};
  taken_.clear();
  const auto found = [&](Node child) { take(child, element); };
  for_each_child_in(node, slot, found);
  if (is_key_apart) for_each_child_in(node, entry.key.range(), found);
  take_shared_value(element);
  if (!taken_.empty() || element.is_shared) visit(element, taken_);
}

void ElementReader::visit_dict(Node node, Visit visit) {
  const python::Dicts dicts(*image_.python, model_.heap.python->layout());
  const Address dict = blocks_.address_of(node);
  const auto table =
      graph_[node].entries > 0 && !memory_.read_pointer(dict + python::field::dict_values)
          ? dicts.table(memory_, memory_.read_pointer(dict + python::field::dict_keys))
          : std::nullopt;
  if (!table) return;
  const PathTree::Id own = tree_.branch_of(node);
  // The names of an object's attributes are fields in its path, and no keys.
  const auto entry_part = [&](Address object) {
    const Node child = child_at(node, object);
    const Route route = child != absent ? model_.ownership.links[child].route : Route::none;
    const bool is_entry = graph_.step(route).kind == RouteStep::Kind::element ||
                          (child != absent && blocks_.is_member(child));
    return is_entry ? child : absent;
  };
  for_each_slot_in(
      memory_, image_.map, table->first_key, table->count, table->stride, [this] { tick(); },
      [&](Address place, Address key) {
        const Address value = memory_.read_pointer(place + word_size);
        Element element{.collection = own, .key = {key}};
        taken_.clear();
        take(entry_part(value), element);
        take(entry_part(key), element);
        take_shared(cell_at(value), element);
        if (element.bytes == 0) return;
        if (!element.is_shared) element.block = blocks_.first_block(taken_.front());
        visit(element, taken_);
      });
}

}  // namespace heapspy
