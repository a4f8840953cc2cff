#include <algorithm>

#include "holders/python_walk.h"

namespace heapspy {

// A running process may have replaced the block since the heap was walked. So the edges to what is
// stored start from the owner.
void PythonWalk::own_storage(Node owner, BlockKind kind, Address address) {
  const auto place = address ? index_.find(address) : std::nullopt;
  if (!place || !is_block(index_.state(place->cell)) || objects_[place->cell]) return;
  graph_.add_edge(owner, place->cell, Route::none, Hold::sole);
  graph_[place->cell].kind = kind;
  graph_[place->cell].claim = Claim::owned;
}

void PythonWalk::add_entries(Node node, std::uint64_t count) {
  graph_[node].entries = static_cast<std::uint32_t>(std::min<std::uint64_t>(count, UINT32_MAX));
}

void PythonWalk::visit_items(const Object& object, Address first, std::uint64_t count) {
  add_entries(object.node, count);
  for_each_slot(first, count, word_size,
                [&](Address /*place*/, Address item) { refer(object.node, item, element_); });
}

void PythonWalk::visit_list(const Object& object) {
  const Address items = pointer(object.address + python::field::list_items);
  const std::uint64_t count = number(object.address + python::length_field);
  const std::uint64_t capacity = number(object.address + python::field::list_items + word_size);
  own_storage(object.node, object.plan.part_kind, items);
  if (count <= capacity && capacity <= UINT32_MAX) visit_items(object, items, count);
}

void PythonWalk::visit_set(const Object& object) {
  const Address table = pointer(object.address + python::field::set_table);
  const std::uint64_t slots = number(object.address + python::field::set_mask) + 1;
  if (!std::has_single_bit(slots) || slots > UINT32_MAX) return;
  add_entries(object.node, number(object.address + python::field::set_used));
  own_storage(object.node, object.plan.part_kind, table);
  // Each slot is a key and its hash.
  for_each_slot(table, slots, 2 * word_size,
                [&](Address /*place*/, Address key) { refer(object.node, key, element_); });
}

// Each block has a link to the one before, 64 items, and a link to the next.
void PythonWalk::visit_deque(const Object& object) {
  constexpr std::uint64_t block_items = 64;
  std::uint64_t left = number(object.address + python::length_field);
  std::uint64_t index = number(object.address + python::field::deque_first_index);
  Address block = pointer(object.address + python::field::deque_first_block);
  if (left > UINT32_MAX || index > block_items) return;
  add_entries(object.node, left);
  while (block) {
    const std::uint64_t count = std::min(left, block_items - index);
    own_storage(object.node, object.plan.part_kind, block);
    for_each_slot(block + (1 + index) * word_size, count, word_size,
                  [&](Address /*place*/, Address item) { refer(object.node, item, element_); });
    left -= count;
    index = 0;
    const Address next = left > 0 ? pointer(block + (1 + block_items) * word_size) : Address();
    block = next && pointer(next) == block ? next : Address();
  }
}

// They keep the order, and hold nothing that the dict does not.
void PythonWalk::visit_ordered_nodes(const Object& object) {
  const Address place = object.address + python::field::ordered_dict_nodes;
  const std::uint64_t slots = number(place + word_size);
  if (!std::has_single_bit(slots) || slots > UINT32_MAX) return;
  own_storage(object.node, object.plan.part_kind, pointer(place));
  for_each_slot(pointer(place), slots, word_size, [&](Address /*place*/, Address node) {
    own_storage(object.node, object.plan.part_kind, node);
  });
}

// No symbol leads to it. It is large, and each key is its own value.
bool PythonWalk::is_of_interned_strings(const python::DictTable& table) {
  constexpr std::uint64_t fewest = 1000;
  constexpr std::uint64_t tried = 64;
  bool is_so = table.count >= fewest;
  for_each_slot(table.first_key, is_so ? tried : 0, table.stride, [&](Address place, Address key) {
    is_so = is_so && pointer(place + word_size) == key;
  });
  return is_so;
}

void PythonWalk::visit_dict(Node node, Address dict, BlockKind part, bool has_names) {
  const Address keys = pointer(dict + python::field::dict_keys);
  if (!has_names) add_entries(node, number(dict + python::field::dict_used));
  if (const Address values = pointer(dict + python::field::dict_values)) {
    own_storage(node, part, values);
    return visit_values(node, keys, values + layout_.values_header);
  }
  const auto table = dicts_.table(memory_, keys);
  if (!table) return;
  own_storage(node, part, keys);
  if (!has_names && is_of_interned_strings(*table)) {
    graph_.add_edge(graph_.add_root({.kind = RouteStep::Kind::nameless_root,
                                     .text = graph_.name("Python's interned strings")},
                                    0),
                    node, Route::none, Hold::shared);
  }
  for_each_slot(table->first_key, table->count, table->stride, [&](Address place, Address key) {
    const Address value = pointer(place + word_size);
    refer(node, key, has_names ? Route::none : key_);
    if (!has_names) return refer(node, value, element_);
    if (!image_.globals.contains(value)) refer(node, value, attribute_named(key));
  });
}

Route PythonWalk::attribute_named(Address key) {
  const auto [known, is_new] = attributes_.try_emplace(key);
  if (!is_new) return known->second;
  const auto name = strings_.text(memory_, key);
  return known->second = name ? attribute(*name) : element_;
}

// The dict counts as part of its owner. One with very many attributes is being used for data.
void PythonWalk::visit_namespace(const Object& owner, Address dict) {
  constexpr std::uint64_t most_attributes = 256;
  constexpr std::uint64_t most_globals = 1 << 14;
  const python::Shape shape = owner.plan.type->shape;
  const bool is_global = shape == python::Shape::module || shape == python::Shape::type;
  const bool has_names =
      number(dict + python::field::dict_used) <= (is_global ? most_globals : most_attributes);
  const auto cell = object_at(dict);
  if (!cell) return visit_dict(owner.node, dict, owner.plan.part_kind, has_names);
  const Plan& plan = plan_of(objects_.class_of(objects_[*cell]));
  // An instance may be its own dict, or have one of a class that has more in it.
  if (plan.type->name != "dict") return refer(owner.node, dict, Route::none);
  // A function's globals take nothing from the module.
  graph_.add_edge(owner.node, *cell, Route::none,
                  shape == python::Shape::module ? Hold::sole : Hold::shared);
  if (graph_[*cell].kind != plan.kind) return;
  graph_[*cell].kind = owner.plan.part_kind;
  visit_dict(*cell, dict, owner.plan.part_kind, has_names);
}

// The instances of a class share one table of their attributes' names.
void PythonWalk::visit_values(Node node, Address keys, Address first) {
  constexpr std::uint64_t most_shared = 1 << 12;
  const auto [known, is_new] = shared_keys_.try_emplace(keys);
  std::vector<Route>& routes = known->second;
  if (const auto table = is_new ? dicts_.table(memory_, keys) : std::nullopt) {
    for (std::uint64_t index = 0; index < std::min(table->count, most_shared); ++index)
      routes.push_back(attribute_named(pointer(table->first_key + index * table->stride)));
  }
  for_each_slot(first, routes.size(), word_size, [&](Address place, Address value) {
    refer(node, value, routes[(place - first) / word_size]);
  });
}

}  // namespace heapspy
