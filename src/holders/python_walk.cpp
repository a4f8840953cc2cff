#include "holders/python_walk.h"

#include <algorithm>

#include "base_arch/registers.h"

namespace heapspy {

using python::Shape;
namespace field = python::field;

PythonWalk::PythonWalk(const ProcessImage& image, const Heap& heap, HeapGraph& graph,
                       const ScanProgress& progress)
    : image_(image),
      heap_(heap),
      index_(heap.index),
      objects_(*heap.python),
      graph_(graph),
      progress_(progress),
      references_(heap.index.size()) {
  for (Node& group : groups_) group = graph.add_root_group();
}

void PythonWalk::run() {
  add_modules();
  name_blocks();
  // Only a dict's owner tells whether its keys are names or data, so dicts come last.
  sweep(false);
  sweep(true);
  add_waiting_frames();
  add_threads();
  do {
    visit_new_objects();
  } while (storage_.catch_up());
  add_waiting_frames();
  mark_rooted();
  add_garbage();
}

Route PythonWalk::step(RouteStep::Kind kind, std::string_view text, RootKind root) {
  const Name name = graph_.name(text);
  return graph_.route(Route::none, &graph_.text(name), [&] {
    return RouteStep{.kind = kind,
                     .text = name,
                     .root = root,
                     .is_internal = text == internal_step,
                     .is_python = true,
                     .is_key = text == key_step};
  });
}

Route PythonWalk::attribute(std::string_view name) {
  return step(RouteStep::Kind::field, '.' + std::string(name));
}

Route PythonWalk::attribute_if_spelled(std::string_view name) {
  return objects_.vocabulary().has(name) ? attribute(name) : hidden_;
}

void PythonWalk::tick() {
  constexpr std::uint32_t ticks_between_reports = 1 << 14;
  if (++ticks_ % ticks_between_reports != 0) return;
  progress_("reading Python's objects", swept_ / (2.0 * index_.size()));
  if (image_.is_running) memory_.forget();
}

PythonWalk::Plan& PythonWalk::plan_of(const python::Class& type) {
  if (type.id >= plans_.size()) plans_.resize(type.id + 1);
  Plan& plan = plans_[type.id];
  if (plan.type != nullptr) return plan;
  const Name name = graph_.name(type.name);
  plan = {
      .type = &type,
      .kind = graph_.kind({.name = name,
                           .is_object = type.is_from_python && type.shape == Shape::other,
                           .is_box = type.name == "cell"}),
      .text_kind = graph_.kind({.name = name, .is_text = true, .text_offset = layout_.ascii_text}),
      .part_kind = graph_.kind({.name = name, .is_part = true}),
      .spare_kind = graph_.kind({.name = graph_.name("Python's free lists")}),
      .fields = plan_fields(type)};
  return plan;
}

// A field that has no name adds no step to a path, so a cached function stands for its cache. But
// what the interpreter keeps for a class or for code is set apart from the program's own.
std::vector<PythonWalk::Field> PythonWalk::plan_fields(const python::Class& type) {
  constexpr std::uint64_t most_searched = 16 << 10;
  const Shape shape = type.shape;
  const bool is_internal = shape == Shape::type || shape == Shape::module ||
                           shape == Shape::function || shape == Shape::frame;
  const bool has_frame = shape == Shape::generator || shape == Shape::frame;
  const bool is_open = is_internal || has_frame || shape == Shape::other || shape == Shape::code ||
                       (shape == Shape::text && type.is_from_python);
  std::vector<Field> fields;
  if (type.item_size != 0 && !is_open) return fields;
  // A frame's own fields may be stale, or borrowed.
  const std::uint64_t end = std::min(type.size, has_frame ? field::before_frame : most_searched);
  for (std::uint64_t offset = is_open ? field::first : type.shape_size; offset + word_size <= end;
       offset += word_size) {
    const auto place = static_cast<std::int64_t>(offset);
    if (place == type.dict_offset || place == type.weak_list_offset) continue;
    const auto member = std::ranges::find(type.members, offset, &python::Class::Member::offset);
    const bool is_member = member != type.members.end();
    const bool is_named = is_member && (offset >= type.shape_size || !is_open);
    Route route = is_internal ? internal_ : Route::none;
    if (is_named)
      route = type.is_from_python ? attribute_if_spelled(member->name) : attribute(member->name);
    fields.push_back({offset, route, is_member});
  }
  return fields;
}

void PythonWalk::name_blocks() {
  for (Cell cell = 0; cell < index_.size(); ++cell) {
    const PythonObjects::Object object = objects_[cell];
    if (object.class_id == 0) continue;
    const Plan& plan = plan_of(objects_.class_of(object));
    graph_[cell].kind = object.is_spare   ? plan.spare_kind
                        : object.is_ascii ? plan.text_kind
                                          : plan.kind;
    graph_[cell].claim = Claim::owned;
    tick();
  }
}

void PythonWalk::sweep(bool wants_dicts) {
  index_.for_each([&](Cell cell, AddressRange contents) {
    ++swept_;
    const PythonObjects::Object found = objects_[cell];
    if (!found || found.is_ascii || index_.state(cell) == CellState::uncollected) return;
    const Plan& plan = plan_of(objects_.class_of(found));
    const python::Class& type = *plan.type;
    const bool is_dict =
        type.shape == Shape::dict && type.size == type.shape_size && !type.has_managed_dict;
    const bool is_leaf = type.shape == Shape::plain && !type.is_from_python;
    if (is_dict != wants_dicts || is_leaf || graph_[cell].kind != plan.kind) return;
    const Address address = contents.start + found.header_bytes();
    // A running process may have freed it, and made another there.
    const Address now = pointer(address + python::type_field);
    const python::Class* const current =
        now == type.address ? &type : objects_.class_at(index_, now);
    if (current == nullptr || number(address) == 0 || current->header_bytes != type.header_bytes ||
        current->size > contents.end - address)
      return;
    graph_[cell].kind = plan_of(*current).kind;
    visit({cell, address, contents.end - address, plan_of(*current)});
  });
}

// They count for nothing, but a chain has to be followed through them.
void PythonWalk::visit_new_objects() {
  if (image_.is_running) memory_.forget();
  while (!new_objects_.empty()) {
    const Address address = new_objects_.back();
    new_objects_.pop_back();
    const python::Class* const type =
        objects_.class_at(index_, pointer(address + python::type_field));
    if (type == nullptr || number(address) == 0) continue;
    const Node node = new_nodes_.at(address);
    const Plan& plan = plan_of(*type);
    graph_[node].kind = plan.kind;
    visit({node, address, type->size + (type->item_size != 0 ? page_size : 0), plan});
  }
}

void PythonWalk::visit(const Object& object) {
  tick();
  const python::Class& type = *object.plan.type;
  // Of two edges to one object, the later wins.
  visit_fields(object);
  switch (type.shape) {
    case Shape::tuple:
      visit_items(object, object.address + type.shape_size,
                  std::min(number(object.address + python::length_field),
                           (object.room - std::min(object.room, type.shape_size)) / word_size));
      break;
    case Shape::list:
      add_container(object, Form::list);
      break;
    case Shape::ordered_dict:
      add_container(object, Form::ordered_nodes);
      [[fallthrough]];
    case Shape::dict:
      add_container(object, Form::dict);
      break;
    case Shape::set:
      add_container(object, Form::set);
      break;
    case Shape::deque:
      add_container(object, Form::deque);
      break;
    case Shape::function:
      visit_function(object);
      break;
    case Shape::generator:
    case Shape::frame:
      visit_saved_frame(object);
      break;
    case Shape::weak:
      refer(object.node, pointer(object.address + field::weak_callback), internal_);
      break;
    default:
      break;
  }
  visit_attributes(object);
  if (type.is_from_python && !object.plan.is_root) refer(object.node, type.address, class_);
}

void PythonWalk::visit_fields(const Object& object) {
  const python::Class& type = *object.plan.type;
  for (const auto& [offset, route, is_reference] : object.plan.fields) {
    if (offset + word_size > object.room) return;
    const Address target = pointer(object.address + offset);
    if (is_reference) {
      refer(object.node, target, route);
    } else if (target) {
      refer_if_object(object, target, route);
    }
  }
  if (type.shape != Shape::other || type.item_size % word_size != 0 || type.size > object.room)
    return;
  const std::uint64_t bytes = type.item_size * number(object.address + python::length_field);
  for_each_slot(
      object.address + type.size, std::min(bytes, object.room - type.size) / word_size, word_size,
      [&](Address /*place*/, Address item) { refer_if_object(object, item, Route::none); });
}

void PythonWalk::visit_attributes(const Object& object) {
  const python::Class& type = *object.plan.type;
  Address dict;
  Address values;
  if (type.has_managed_dict) {
    dict = pointer(object.address - python::managed_dict_before);
    if (layout_.values == python::Values::own_pointer)
      values = pointer(object.address - python::managed_values_before);
    if (layout_.values == python::Values::tagged_dict && dict.value() % 2 == 1)
      values = std::exchange(dict, {}) + 1;
  } else if (type.dict_offset > 0) {
    dict = pointer(object.address + type.dict_offset);
  } else if (type.dict_offset < 0) {
    const auto items = static_cast<std::int64_t>(number(object.address + python::length_field));
    const std::uint64_t count = items < 0 ? -static_cast<std::uint64_t>(items) : items;
    const Address end = (object.address + type.size + count * type.item_size).align_up(word_size);
    dict = pointer(end + type.dict_offset);
  }
  if (values) {
    own_storage(object.node, object.plan.part_kind, values);
    visit_values(object.node, type.shared_keys, values);
  }
  if (dict) {
    visit_namespace(object, dict);
  } else if (type.has_values_after) {
    // The fourth byte says whether they are still in use.
    const Address header = object.address + type.size;
    if (memory_.read<std::uint8_t>(header + 3).value_or(0) != 0)
      visit_values(object.node, type.shared_keys, header + layout_.values_header);
  }
}

void PythonWalk::visit_function(const Object& object) {
  for (const auto& [offset, name] :
       {std::pair(field::function_defaults, "__defaults__"),
        std::pair(field::function_keyword_defaults, "__kwdefaults__")}) {
    if (const Address values = pointer(object.address + offset))
      refer(object.node, values, attribute(name));
  }
  const Address closure = pointer(object.address + field::function_closure);
  const python::Class* const tuple =
      closure ? objects_.class_at(index_, pointer(closure + python::type_field)) : nullptr;
  if (tuple == nullptr) return;
  const std::vector<std::string>& names =
      function_of(pointer(object.address + field::function_code)).variables;
  const std::uint64_t count =
      std::min<std::uint64_t>(number(closure + python::length_field), names.size());
  for (std::size_t index = 0; index < count; ++index) {
    refer(object.node, pointer(closure + tuple->shape_size + index * word_size),
          attribute("<closure>." + names[names.size() - count + index]));
  }
}

std::optional<PythonWalk::Cell> PythonWalk::object_at(Address address) const {
  const auto place = index_.find(address);
  const PythonObjects::Object object = place ? objects_[place->cell] : PythonObjects::Object();
  if (!object || index_.offset_within_page(place->cell, address) != object.header_bytes())
    return std::nullopt;
  return place->cell;
}

// A name or a number may have millions of references, and a few say as much about who holds it.
void PythonWalk::refer(Node from, Address target, Route route) {
  constexpr std::uint8_t enough = 16;
  if (!target) return;
  const auto place = index_.find(target);
  if (place && is_block(index_.state(place->cell))) {
    const PythonObjects::Object object = objects_[place->cell];
    std::uint8_t& count = references_[place->cell];
    if (count == enough && object) {
      const Shape shape = objects_.class_of(object).shape;
      if (route == class_ || route == key_ || shape == Shape::text || shape == Shape::plain) return;
    }
    if (count < enough) ++count;
    return graph_.add_edge(from, place->cell, route, Hold::shared);
  }
  refer_to_new(from, target, route);
}

void PythonWalk::refer_to_new(Node from, Address target, Route route) {
  const std::size_t most = std::max<std::size_t>(1 << 18, index_.size() / 4);
  if (target.value() % word_size != 0 || image_.globals.contains(target) ||
      (new_nodes_.size() >= most && !new_nodes_.contains(target)))
    return;
  const auto [known, is_new] = new_nodes_.try_emplace(target);
  if (is_new) {
    known->second = graph_.add_node();
    new_objects_.push_back(target);
  }
  graph_.add_edge(from, known->second, route, Hold::shared);
}

// Any other block that a field points to is the object's own, as an array's data is. Whatever that
// holds is guessed.
void PythonWalk::refer_if_object(const Object& from, Address target, Route route) {
  // A running process may have made it since its page was read, as a chain's newest link, and
  // where a passing object was when the heap was walked.
  const auto class_now = [&] { return resident_.read_pointer(target + python::type_field); };
  if (const auto object = object_at(target)) {
    const python::Class& type = objects_.class_of(objects_[*object]);
    const bool is_replaced = image_.is_running && route == Route::none && &type != from.plan.type &&
                             class_now() != type.address;
    return is_replaced ? refer_to_new(from.node, target, route) : refer(from.node, target, route);
  }
  const auto cell = index_.block_at(target);
  // It may lie in a new arena too, so only what is no address at all can be told by its value.
  constexpr std::uint64_t lowest_address = 1 << 16;
  const bool may_be_new = image_.is_running && (!cell || objects_[*cell].class_id != 0) &&
                          target.value() % word_size == 0 && target.value() >= lowest_address &&
                          target.value() <= address_bits && !image_.globals.contains(target);
  if (may_be_new && objects_.class_at(index_, class_now()) != nullptr)
    return refer_to_new(from.node, target, route);
  if (!cell || objects_[*cell].class_id != 0) return;
  graph_.add_edge(from.node, *cell, Route::none, Hold::raw);
  if (graph_[*cell].claim != Claim::none) return;
  graph_[*cell].kind = from.plan.part_kind;
  graph_[*cell].claim = Claim::number;
}

void PythonWalk::mark_rooted() {
  std::vector<Node> waiting(groups_.begin(), groups_.end());
  while (!waiting.empty()) {
    const Node node = waiting.back();
    waiting.pop_back();
    graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
      HeapGraph::Facts& facts = graph_[edge.to];
      if (!facts.is_rooted && facts.first_edge != absent) waiting.push_back(edge.to);
      facts.is_rooted = true;
      tick();
    });
  }
}

}  // namespace heapspy
