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

void PythonWalk::add_container(const Object& object, Form form) {
  storage_.add({object.address, object.node, object.plan.part_kind, form});
}

// No symbol leads to it. It is large, and each key is its own value.
bool PythonWalk::is_of_interned_strings(std::span<const Address> keys_and_values) {
  constexpr std::size_t fewest = 1000;
  constexpr std::size_t tried = 64;
  bool is_so = keys_and_values.size() >= 2 * fewest;
  for (std::size_t index = 0; is_so && index < tried; ++index)
    is_so = keys_and_values[2 * index] == keys_and_values[2 * index + 1];
  return is_so;
}

void PythonWalk::visit_storage(const PythonStorage::Copy& copy) {
  const auto [address, node, part, form] = copy.container;
  for (const Address block : copy.blocks) own_storage(node, part, block);
  if (form != Form::attributes && form != Form::ordered_nodes) add_entries(node, copy.count);
  if (form == Form::dict || form == Form::attributes) return visit_pairs(copy);
  for (const Address item : copy.entries) {
    refer(node, item, element_);
    tick();
  }
}

void PythonWalk::visit_pairs(const PythonStorage::Copy& copy) {
  const Node node = copy.container.node;
  const bool has_names = copy.container.form == Form::attributes || copy.shares_keys;
  if (!has_names && is_of_interned_strings(copy.entries)) {
    graph_.add_edge(graph_.add_root({.kind = RouteStep::Kind::nameless_root,
                                     .text = graph_.name("Python's interned strings")},
                                    0),
                    node, Route::none, Hold::shared);
  }
  for (std::size_t index = 0; index < copy.entries.size(); index += 2) {
    const Address key = copy.entries[index];
    const Address value = copy.entries[index + 1];
    if (!copy.shares_keys) refer(node, key, has_names ? Route::none : key_);
    if (!has_names) {
      refer(node, value, element_);
    } else if (!image_.globals.contains(value)) {
      refer(node, value, attribute_named(key));
    }
    tick();
  }
}

Route PythonWalk::attribute_named(Address key) {
  const auto [known, is_new] = attributes_.try_emplace(key);
  if (!is_new) return known->second;
  const auto name = strings_.text(memory_, key);
  return known->second = name ? attribute_if_spelled(*name) : element_;
}

// The dict counts as part of its owner. One with very many attributes is being used for data.
void PythonWalk::visit_namespace(const Object& owner, Address dict) {
  constexpr std::uint64_t most_attributes = 256;
  constexpr std::uint64_t most_globals = 1 << 14;
  const python::Shape shape = owner.plan.type->shape;
  const bool is_global = shape == python::Shape::module || shape == python::Shape::type;
  const bool has_names =
      number(dict + python::field::dict_used) <= (is_global ? most_globals : most_attributes);
  const Form form = has_names ? Form::attributes : Form::dict;
  const auto cell = object_at(dict);
  if (!cell) return storage_.add({dict, owner.node, owner.plan.part_kind, form});
  const Plan& plan = plan_of(objects_.class_of(objects_[*cell]));
  // An instance may be its own dict, or have one of a class that has more in it.
  if (plan.type->name != "dict") return refer(owner.node, dict, Route::none);
  // A function's globals take nothing from the module.
  graph_.add_edge(owner.node, *cell, Route::none,
                  shape == python::Shape::module ? Hold::sole : Hold::shared);
  if (graph_[*cell].kind != plan.kind) return;
  graph_[*cell].kind = owner.plan.part_kind;
  storage_.add({dict, *cell, owner.plan.part_kind, form});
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
