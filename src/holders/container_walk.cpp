// The part of TypedWalk that knows what the forms of containers mean.

#include <algorithm>

#include "holders/typed_walk.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

// A count that was read while it was being changed, or from a variable that is not yet made.
constexpr std::uint64_t most_elements = UINT32_MAX;

}  // namespace

TypedWalk::At TypedWalk::add_container(At at, std::uint64_t entries) {
  const Node node = graph_.add_node();
  graph_[node].is_inline = true;
  graph_[node].is_inferred = is_inferring_;
  connect(at, node, Hold::sole);
  graph_[node].entries = static_cast<std::uint32_t>(std::min(entries, most_elements));
  at.node = node;
  at.route = Route::none;
  return at;
}

std::optional<TypedWalk::Reached> TypedWalk::own_storage(const Type& container, Address address,
                                                         std::uint64_t size, At from, Hold hold) {
  const auto reached = reach(address, size, Claim::owned, from, hold);
  if (reached && reached->is_new) graph_[reached->node].kind = names_.storage_kind(container);
  return reached;
}

void TypedWalk::queue_elements(const Type& element, Node node, Address first, std::uint64_t count) {
  if (element.has_pointers && count > 0)
    queue({first, element.id, node, static_cast<std::uint32_t>(count), Task::elements});
}

void TypedWalk::visit(const Type& type, const form::Text& form, At at) {
  const Address text = pointer(at.address + form.pointer);
  if (text - at.address < type.size || (form.is_flagged && number(at.address, 1) % 2 == 0)) return;
  // Before C++11, libstdc++ kept three words in front of the characters.
  const auto block = block_with(text);
  if (block && text - block->contents.start <= 3 * word_size)
    own_storage(type, block->contents.start, 0, at,
                text == block->contents.start ? Hold::sole : Hold::shared);
}

void TypedWalk::visit(const Type& type, const form::Span& form, At at) {
  const Address start = pointer(at.address + form.pointer);
  const std::uint64_t end = number(at.address + form.end, word_size);
  const std::uint64_t size = std::max<std::uint64_t>(form.element->size, 1);
  const std::uint64_t count = form.is_counted ? end : (end - start.value()) / size;
  const std::uint64_t slots =
      form.ring ? number(at.address + form.ring->capacity, word_size) : count;
  if (!start || count > slots || slots > UINT64_MAX / 2 / size) return;
  const auto reached = own_storage(type, start, form.header + slots * size, at, form.hold);
  if (!reached || !reached->is_new || reached->room < form.header + slots * size ||
      count > most_elements)
    return;
  if (form.element->kind != Type::Kind::character)
    graph_[reached->node].entries = static_cast<std::uint32_t>(count);
  const std::uint64_t head =
      form.ring ? std::min(slots, number(at.address + form.ring->head, word_size)) : 0;
  const std::uint64_t before_wrap = std::min(count, slots - head);
  queue_elements(*form.element, reached->node, start + form.header + head * size, before_wrap);
  queue_elements(*form.element, reached->node, start + form.header, count - before_wrap);
}

void TypedWalk::visit(const Type& type, const form::Nodes& form, At at) {
  const Address first = pointer(at.address + form.first);
  const auto is_inside = [&](Address address) { return address - at.address < type.size; };
  const Address buckets = form.buckets ? pointer(at.address + *form.buckets) : Address();
  const bool has_buckets = buckets && !is_inside(buckets);
  if ((!first || is_inside(first)) && !has_buckets) return;
  const At container = add_container(at, 0);
  containers_.resize(container.node - index_.size() + 1);
  containers_.back() = at.address;
  add_node(type, container.node, first);
  const auto array = has_buckets ? own_storage(type, buckets, 0, container) : std::nullopt;
  // One chain links all of a table's nodes, in no order. Its buckets let them be read in order.
  if (array && array->is_new && array->room > page_size)
    queue({buckets, type.id, array->node, container.node, Task::buckets});
}

void TypedWalk::add_node(const Type& container, Node owner, Address address) {
  const auto& form = std::get<form::Nodes>(*container.form);
  if (!address || address - containers_[owner - index_.size()] < container.size) return;
  const auto cell = index_.block_at(address);
  if (cell && graph_[*cell].claim == Claim::owned) return;
  const auto reached =
      own_storage(container, address, form.payload + form.element->size, {{}, owner});
  if (!reached || !reached->is_new) return;
  ++graph_[owner].entries;
  // A running process may move a list's node, and its link then leads back to those that are done.
  const bool is_list = !form.buckets && form.links.size() == 1;
  queue({address, container.id, reached->node, owner, Task::node}, is_list);
}

void TypedWalk::run_node(const Job& job) {
  const Type& container = types_.store()[job.type];
  const auto& form = std::get<form::Nodes>(*container.form);
  view(job.address, std::min(form.payload + form.element->size, page_size));
  for (const std::uint64_t link : form.links)
    add_node(container, job.count, pointer(job.address + link));
  walk_elements(*form.element, {job.address + form.payload, job.node}, 1);
}

// An allocator may have added a quarter to the array, and that part is left over from earlier use.
void TypedWalk::run_buckets(const Job& job) {
  const std::uint64_t used = index_.contents(job.node, job.address).size() / word_size * 3 / 4;
  for (std::uint64_t index = 0; index < used; ++index) {
    const Address bucket = job.address + index * word_size;
    if (const Address soon = bucket + 16 * word_size; window_.holds(soon, word_size))
      index_.prefetch(Address(window_.word(soon)));
    add_node(types_.store()[job.type], job.count, pointer(bucket));
    tick();
  }
}

void TypedWalk::visit(const Type& type, const form::Deque& form, At at) {
  const std::uint64_t size = std::max<std::uint64_t>(form.element->size, 1);
  const Address map = pointer(at.address + form.map);
  const Address from = pointer(at.address + form.first_block);
  const Address to = pointer(at.address + form.last_block) + (form.is_counted ? 0 : word_size);
  if (!map || from < map || to < from) return;
  const At container = add_container(at, 0);
  const auto array = own_storage(type, map, to - map, container);
  if (!array || !array->is_new || array->room < to - map) return;
  const Bytes blocks = image_.read_bytes(from, to - from);
  const std::uint64_t block_count = blocks.size() / word_size;
  if (block_count == 0) return;
  const auto block = [&](std::uint64_t index) {
    return Address(MemoryWindow::word_at(blocks, index * word_size));
  };
  // The places of the first element and past the last, through all the blocks.
  std::uint64_t start = number(at.address + form.start, word_size);
  std::uint64_t end = number(at.address + form.end, word_size);
  if (form.is_counted) {
    end += start;
  } else {
    start = (start - block(0).value()) / size;
    end = (block_count - 1) * form.per_block + (end - block(block_count - 1).value()) / size;
  }
  if (start > end || end > block_count * form.per_block) start = end = 0;
  graph_[container.node].entries = static_cast<std::uint32_t>(std::min(end - start, most_elements));
  for (std::uint64_t index = 0; index < block_count; ++index) {
    const auto reached = own_storage(type, block(index), form.per_block * size, container);
    const std::uint64_t base = index * form.per_block;
    const std::uint64_t first = std::clamp(start, base, base + form.per_block) - base;
    const std::uint64_t last = std::clamp(end, base, base + form.per_block) - base;
    if (reached && reached->is_new)
      queue_elements(*form.element, reached->node, block(index) + first * size, last - first);
    tick();
  }
}

void TypedWalk::visit(const Type& type, const form::Table& form, At at) {
  // The control bytes are aligned for the processor's vectors.
  constexpr std::uint64_t group = control_block_ends_at_thread_pointer ? word_size : 16;
  const Address control = pointer(at.address + form.control);
  const std::uint64_t slots = number(at.address + form.mask, word_size) + 1;
  if (slots <= 1 || slots > most_elements) return;
  const std::uint64_t below = Address(slots * form.element->size)
                                  .align_up(std::max(group, form.element->alignment))
                                  .value();
  const auto reached = own_storage(type, control - below, below + slots, at);
  if (!reached || !reached->is_new || reached->room < below + slots) return;
  graph_[reached->node].entries =
      static_cast<std::uint32_t>(std::min(slots, number(at.address + form.count, word_size)));
  if (form.element->has_pointers)
    queue(
        {control, form.element->id, reached->node, static_cast<std::uint32_t>(slots), Task::table});
}

// The first slot is the highest. A control byte has its top bit set unless its slot is full.
void TypedWalk::run_table(const Job& job) {
  constexpr std::uint64_t batch = 1 << 16;
  const Type& element = types_.store()[job.type];
  const Route route = names_.element_route(element, Route::none);
  for (std::uint64_t end = job.count; end > 0; end -= std::min(end, batch)) {
    const std::uint64_t start = end - std::min(end, batch);
    const Bytes control = image_.read_bytes(job.address + start, end - start);
    for (std::uint64_t index = control.size(); index > 0; --index) {
      if (control[index - 1] < 0x80)
        walk(element, {job.address - (start + index) * element.size, job.node, route});
      tick();
    }
  }
}

void TypedWalk::visit(const Type& type, const form::BTree& form, At at) {
  const Address root = pointer(at.address + form.root);
  if (!root) return;
  add_leaf(type, add_container(at, number(at.address + form.count, word_size)).node, root,
           number(at.address + form.height, word_size));
}

void TypedWalk::add_leaf(const Type& container, Node owner, Address address, std::uint64_t height) {
  constexpr std::uint64_t tallest = 32;
  const auto& form = std::get<form::BTree>(*container.form);
  const auto reached =
      height < tallest ? own_storage(container, address, form.children, {{}, owner}) : std::nullopt;
  if (reached && reached->is_new)
    queue({address, container.id, reached->node, owner, Task::leaf,
           static_cast<std::uint8_t>(height)});
}

void TypedWalk::run_leaf(const Job& job) {
  const Type& container = types_.store()[job.type];
  const auto& form = std::get<form::BTree>(*container.form);
  const std::uint64_t used = std::min(form.most_used, number(job.address + form.used, 2));
  const At entry{job.address, job.node, names_.element_route(container, Route::none)};
  for (const Field& column : form.columns) {
    for (std::uint64_t index = 0; column.type->has_pointers && index < used; ++index)
      walk_field(container, column, entry + index * column.type->size);
  }
  for (std::uint64_t index = 0; job.detail > 0 && index <= used; ++index) {
    add_leaf(container, job.count, pointer(job.address + form.children + index * word_size),
             job.detail - 1);
  }
}

void TypedWalk::visit(const Type& /*type*/, const form::SharedPointer& form, At at) {
  const Address control = pointer(at.address + form.control);
  const Address object = pointer(at.address + form.object.offset);
  if (!control) return;
  const auto reached = reach(control, 2 * word_size, Claim::owned, at, Hold::shared);
  if (!reached || !reached->is_new) return;
  // In case the control block is of a class that the debug information lacks.
  const std::uint64_t offset = object - control;
  const bool is_inside = offset < std::min<std::uint64_t>(reached->room, UINT8_MAX);
  queue({control, form.object.target->id, reached->node, at.deeper(), Task::control,
         static_cast<std::uint8_t>(is_inside ? offset : 0)});
}

void TypedWalk::run_control(const Job& job) {
  const Type& object = types_.store()[job.type];
  const bool is_described = dynamic_type(pointer(job.address)).type != nullptr;
  if (is_described || job.detail == 0)
    return run_object(
        {job.address, types_.store().unknown().id, job.node, job.count, Task::object});
  run_object({job.address + job.detail, object.id, job.node, job.count, Task::object});
}

// A callable lies in place only if it is small and can be copied as bytes.
void TypedWalk::visit(const Type& /*type*/, const form::ManagedFunction& form, At at) {
  const Address manager = pointer(at.address + form.manager);
  if (!manager) return;
  const auto [place, is_new] = by_table_.try_emplace(manager);
  if (is_new) place->second = types_.callable_of(manager);
  const Type* const callable = place->second;
  at = at + form.storage;
  if (callable == nullptr) {
    follow_raw(types_.store().unknown(), pointer(at.address), at);
  } else if (callable->size > 2 * word_size || callable->has_destructor) {
    follow_owner(*callable, pointer(at.address), Hold::sole, at);
  } else {
    walk(*callable, at);
  }
}

void TypedWalk::visit(const Type& type, const form::SmallObject& form, At at) {
  const Address object = pointer(at.address + form.pointer);
  if (object - at.address >= type.size)
    return follow_owner(types_.store().unknown(), object, Hold::sole, at);
  if (const Type* const inside = dynamic_type(pointer(object)).type)
    walk(*inside, at + (object - at.address));
}

void TypedWalk::visit(const Type& /*type*/, const form::TraitObject& form, At at) {
  const Address vtable = pointer(at.address + form.vtable);
  const Address address = pointer(at.address + form.pointer);
  if (types_.module_at(vtable) == nullptr) return;
  const auto [place, is_new] = by_table_.try_emplace(vtable);
  if (is_new) place->second = types_.type_with_vtable(vtable, image_);
  const Type& object = place->second != nullptr ? *place->second : types_.store().unknown();
  const std::uint64_t offset = Address(form.header).align_up(object.alignment).value();
  const auto reached = reach(address, offset + object.size, Claim::owned, at, form.hold);
  if (reached && reached->is_new)
    queue({address + offset, object.id, reached->node, at.deeper(), Task::object});
}

}  // namespace heapspy
