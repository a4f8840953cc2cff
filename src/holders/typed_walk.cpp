#include "holders/typed_walk.h"

#include <algorithm>
#include <cstring>

#include "base_arch/registers.h"
#include "symbols/demangle.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

// No allocator rounds a request up by more.
bool is_made_for(std::uint64_t size, std::uint64_t room) {
  return size <= room && room <= size + size / 4 + 32;
}

// The array that ends a C structure and takes the rest of its block, or null.
const Field* flexible_member(const Type& type) {
  if (type.fields.empty() || !std::holds_alternative<form::Record>(*type.form)) return nullptr;
  const auto* const array = std::get_if<form::Array>(&*type.fields.back().type->form);
  return array != nullptr && array->count <= 1 ? &type.fields.back() : nullptr;
}

RangeSet places_of_variables(const ProcessImage& image) {
  std::vector<AddressRange> ranges = image.globals.ranges();
  for (const ProcessImage::Thread& thread : image.threads) {
    const Mapping* const stack = find_mapping(image.map, thread.sp);
    if (stack == nullptr) continue;
    // The kernel may have merged a thread's stack with the next mapping.
    const bool ends_there = stack->range.contains(thread.thread_pointer);
    if (ends_there || stack->path == "[stack]")
      ranges.push_back({stack->range.start, ends_there ? thread.thread_pointer : stack->range.end});
  }
  return RangeSet(std::move(ranges));
}

}  // namespace

TypedWalk::TypedWalk(const ProcessImage& image, const BlockIndex& index, ProgramTypes& types,
                     HeapGraph& graph, const ScanProgress& progress)
    : image_(image),
      index_(index),
      types_(types),
      graph_(graph),
      progress_(progress),
      variables_(places_of_variables(image)),
      queues_{{{window_, index.size() + 1}, {window_, index.size() + 1}}} {}

void TypedWalk::add_variable(const Variable& variable, RootKind kind, std::uint32_t rank,
                             const MemoryReader& memory) {
  constexpr std::uint64_t largest_copied = 16 << 10;
  const Type& type = *variable.type;
  value_ = variable.location;
  if (kind == RootKind::stack && value_.address && type.size <= largest_copied)
    value_.value = memory.read_bytes(value_.address, type.size);
  if (!value_.address) value_.value.resize(std::min(type.size, largest_copied));
  const Node node = graph_.add_root({.kind = RouteStep::Kind::variable,
                                     .text = graph_.name(variable.name),
                                     .type = graph_.name(type.name),
                                     .root = kind},
                                    rank);
  walk(type, {value_.address, node, Route::none, 0});
  value_ = {};
}

void TypedWalk::finish_variables() {
  drain();
  is_from_variables_ = false;
}

void TypedWalk::add_objects_with_vtables() {
  index_.for_each([&](Cell cell, AddressRange contents) {
    if (!is_block(index_.state(cell)) || graph_[cell].claim >= Claim::fitting) return;
    tick();
    const Dynamic dynamic = dynamic_type(pointer(contents.start));
    if (dynamic.kind == BlockKind::none) return;
    graph_[cell].claim = Claim::vtable;
    run_object({contents.start, types_.store().unknown().id, cell, deep, Task::object});
    drain();
  });
}

void TypedWalk::queue(const Job& job) {
  queues_.at(job.claim >= Claim::vtable ? 0 : 1).push(job);
}

void TypedWalk::drain() {
  while (true) {
    auto job = queues_[0].pop();
    if (!job) job = queues_[1].pop();
    if (job) {
      run(*job);
      continue;
    }
    if (inner_objects_.empty()) return;
    // An object inside a block that has no type of its own, such as a pool's.
    for (const Job& inner : std::exchange(inner_objects_, {})) {
      const auto block = block_with(inner.address);
      if (block && graph_[block->cell].claim > Claim::number) continue;
      const Type& type = types_.store()[inner.type];
      const auto reached = reach_unindexed(inner.address, type.size,
                                           {{}, inner.node, Route{inner.count}}, Hold::raw);
      if (reached && reached->is_new)
        queue({inner.address, inner.type, reached->node, deep, Task::object, 0, Claim::fitting});
    }
  }
}

void TypedWalk::run(const Job& job) {
  tick();
  if (graph_.is_cell(job.node) && graph_[job.node].claim > job.claim) return;
  switch (job.task) {
    case Task::object:
      return run_object(job);
    case Task::control:
      return run_control(job);
    case Task::elements:
      return walk_elements(types_.store()[job.type], {job.address, job.node}, job.count);
    case Task::guessed_array:
      return run_guessed_array(job);
    case Task::node:
      return run_node(job);
    case Task::buckets:
      return run_buckets(job);
    case Task::table:
      return run_table(job);
    case Task::leaf:
      return run_leaf(job);
  }
}

void TypedWalk::run_object(const Job& job) {
  const Type* type = &types_.store()[job.type];
  BlockKind kind = BlockKind::none;
  if (type->has_vtable || type->kind == Type::Kind::unknown) {
    const Dynamic dynamic = dynamic_type(pointer(job.address));
    // The pointer dangles, and its block is now something else.
    if (dynamic.kind == BlockKind::none && type->has_vtable && job.claim < Claim::owned) return;
    if (dynamic.type != nullptr) type = dynamic.type;
    kind = dynamic.kind;
  }
  std::uint64_t room = type->size;
  if (graph_.is_cell(job.node)) {
    const AddressRange contents = index_.contents(job.node, job.address);
    room = contents.end - job.address;
    if (type->size > room) return;
    if (kind != BlockKind::none && job.claim < Claim::vtable)
      graph_[job.node].claim = Claim::vtable;
    const bool is_whole =
        is_made_for(type->size, contents.size()) || flexible_member(*type) != nullptr;
    if (kind == BlockKind::none && type->kind != Type::Kind::unknown && is_whole)
      kind = kind_of(*type);
    if (kind != BlockKind::none) graph_[job.node].kind = kind;
  }
  if (type->has_pointers && is_readable(job.address))
    window_.try_view(job.address, std::min<std::uint64_t>(type->size, page_size));
  const At at{job.address, job.node, Route::none, static_cast<std::uint8_t>(job.count), true};
  walk(*type, at);
  walk_tail(*type, at, room);
}

void TypedWalk::walk_tail(const Type& type, At at, std::uint64_t room) {
  const Field* const field = room > type.size ? flexible_member(type) : nullptr;
  if (field == nullptr) return;
  const auto [element, declared] = std::get<form::Array>(*field->type->form);
  if (element->size == 0) return;
  at.route = field_route(type, *field, at);
  walk_elements(*element, at + field->offset + declared * element->size,
                (room - field->offset) / element->size - declared);
}

// A block that is larger than its type is an array, or a structure that starts with that type.
void TypedWalk::run_guessed_array(const Job& job) {
  constexpr std::uint64_t most_checked = 64;
  const Type& element = types_.store()[job.type];
  const std::uint64_t count = index_.contents(job.node, job.address).size() / element.size;
  // An array that has room to grow ends with whatever was there before.
  const std::uint64_t checked = std::min(most_checked, (count + 1) / 2 + (count == 2 ? 1 : 0));
  bool is_array = count >= 2 || element.kind == Type::Kind::pointer;
  for (std::uint64_t index = 0; is_array && index < checked; ++index)
    is_array = looks_like(element, job.address + index * element.size);
  if (!is_array) {
    walk(element, {job.address, job.node, Route::none, static_cast<std::uint8_t>(job.count), true});
    return;
  }
  graph_[job.node].kind = kind_of_array(element);
  walk_elements(element, {job.address, job.node}, count);
}

// Whether each pointer that the type declares is null or points to memory.
bool TypedWalk::looks_like(const Type& type, Address address) {
  if (type.kind == Type::Kind::pointer) {
    const Address target = pointer(address);
    return !target || find_mapping(image_.map, target) != nullptr;
  }
  const auto* const record = std::get_if<form::Record>(&*type.form);
  return record == nullptr || std::ranges::all_of(record->fields, [&](const Field& field) {
           return looks_like(*field.type, address + field.offset);
         });
}

void TypedWalk::tick() {
  constexpr std::uint32_t ticks_between_reports = 1 << 12;
  if (++ticks_ % ticks_between_reports == 0)
    progress_("following types", static_cast<double>(claimed_) / std::max(index_.size(), 1U));
}

bool TypedWalk::is_readable(Address address) const {
  return image_.occupied.contains(address) || (image_.is_running && !image_.has_vanished(address));
}

// 0 if it cannot be read.
std::uint64_t TypedWalk::number(Address address, std::size_t size) {
  std::uint64_t value = 0;
  size = std::min(size, sizeof value);
  if (!value_.value.empty()) {
    const std::uint64_t offset = address - value_.address;
    if (offset < value_.value.size() && size <= value_.value.size() - offset)
      std::memcpy(&value, &value_.value[offset], size);
  } else if (window_.holds(address, size) ||
             (is_readable(address) && window_.try_view(address, size))) {
    std::memcpy(&value, window_.view(address, size).data(), size);
  }
  return value;
}

void TypedWalk::walk(const Type& type, At at) {
  // Only a damaged file has a container inside itself.
  if (!type.has_pointers || nesting_ >= deepest_nesting) return;
  ++nesting_;
  std::visit([&](const auto& form) { visit(type, form, at); }, *type.form);
  --nesting_;
}

Route TypedWalk::field_route(const Type& owner, const Field& field, At at) {
  const bool has_arrow = at.is_behind_pointer && !owner.is_rust;
  const void* const key = has_arrow ? static_cast<const void*>(&field.offset) : &field;
  return graph_.route(at.route, key, [&] {
    const bool is_users = !owner.is_standard && !owner.is_closure && owner.has_name;
    return RouteStep{.kind = RouteStep::Kind::field,
                     .text = graph_.name((has_arrow ? "->" : ".") + field.shown),
                     .type = graph_.name(field.type->name),
                     .field = is_users ? graph_.name(owner.name + "::" + field.shown) : Name::none};
  });
}

void TypedWalk::walk_field(const Type& owner, const Field& field, At at) {
  if (!field.shown.empty()) {
    at.route = field_route(owner, field, at);
    at.is_behind_pointer = false;
    // Near a variable, a structure inside another is a node: its fields may share what they hold.
    const auto* const inner = std::get_if<form::Record>(&*field.type->form);
    if (at.depth < deep && inner != nullptr && inner->fields.size() > 1) at = add_container(at, 0);
  }
  walk(*field.type, at + field.offset);
}

Route TypedWalk::element_route(const Type& element, Route before) {
  return graph_.route(before, &element, [&] {
    return RouteStep{.kind = RouteStep::Kind::element,
                     .text = graph_.name("[]"),
                     .type = graph_.name(element.name)};
  });
}

void TypedWalk::walk_elements(const Type& element, At first, std::uint64_t count) {
  if (!element.has_pointers || element.size == 0) return;
  const At at{first.address, first.node, element_route(element, first.route)};
  const auto walk_part = [&](AddressRange part) {
    for (std::uint64_t index = (part.start - at.address) / element.size;
         index < count && at.address + index * element.size < part.end; ++index) {
      walk(element, at + index * element.size);
      tick();
    }
  };
  const AddressRange all{at.address, at.address + count * element.size};
  const bool is_new =
      image_.is_running && !graph_.is_cell(at.node) && !variables_.contains(all.start);
  if (all.size() <= 16 * page_size || !value_.value.empty() ||
      (is_new && image_.occupied.bytes_in(all) == 0 && is_readable(all.start + all.size() / 2)))
    return walk_part(all);
  Address done = all.start;
  image_.occupied.for_each_part_of(all, [&](AddressRange part) {
    if (part.end > done) walk_part({std::max(part.start, done), part.end});
    done = all.start + Address(part.end - all.start).align_up(element.size).value();
  });
}

void TypedWalk::visit(const Type& /*type*/, const form::Plain& /*form*/, At /*at*/) {}

void TypedWalk::visit(const Type& type, const form::Record& form, At at) {
  for (const Field& field : form.fields) walk_field(type, field, at);
}

void TypedWalk::visit(const Type& type, const form::Union& /*form*/, At at) {
  constexpr std::uint64_t most_searched = 256;
  for (std::uint64_t offset = 0; offset + word_size <= std::min(type.size, most_searched);
       offset += word_size) {
    if (const auto block = block_with(pointer(at.address + offset)))
      graph_.add_edge(at.node, block->cell, at.route, Hold::guessed);
  }
}

void TypedWalk::visit(const Type& type, const form::Choice& form, At at) {
  const std::uint64_t tag = number(at.address + form.tag, form.tag_size);
  const std::uint64_t mask = form.tag_size < 8 ? (1ULL << 8 * form.tag_size) - 1 : ~0ULL;
  const Field* chosen = nullptr;
  for (const Field& field : form.fields) {
    if (field.tag ? (*field.tag & mask) == tag : chosen == nullptr) chosen = &field;
  }
  if (chosen != nullptr && chosen->type->has_pointers) walk_field(type, *chosen, at);
}

void TypedWalk::visit(const Type& /*type*/, const form::Array& form, At at) {
  walk_elements(*form.element, at, form.count);
}

void TypedWalk::visit(const Type& type, const form::Pointer& form, At at) {
  const Address address = pointer(at.address + form.offset);
  if (!address) return;
  if (form.hold == Hold::raw) return follow_raw(*form.target, address, at);
  if (form.hold > Hold::raw && !form.is_to_array)
    return follow_owner(*form.target, address, form.hold, at);
  const auto block = block_with(address);
  if (!block) return;
  if (!form.is_to_array) return graph_.add_edge(at.node, block->cell, at.route, form.hold);
  // Objects with a destructor come after their number.
  const auto reached = own_storage(type, block->contents.start, 1, at);
  if (!reached || !reached->is_new || form.target->size == 0) return;
  const std::uint64_t room = (block->contents.end - address) / form.target->size;
  const bool is_counted = address != block->contents.start;
  queue_elements(
      *form.target, reached->node, address,
      is_counted ? std::min(room, image_.read_pointer(address - word_size).value()) : room);
}

void TypedWalk::follow_owner(const Type& target, Address address, Hold hold, At at) {
  // A pointer to a second base class is not one to the object's start.
  if (const auto block = target.has_vtable ? block_with(address) : std::nullopt;
      block && address - block->contents.start < page_size &&
      block->contents.size() < 16 * page_size)
    address = block->contents.start;
  const auto reached = reach(address, target.size, Claim::owned, at, hold);
  if (!reached || !reached->is_new) return;
  if (target.has_pointers || target.has_vtable || target.kind == Type::Kind::unknown) {
    queue({address, target.id, reached->node, at.deeper(), Task::object});
  } else {
    graph_[reached->node].kind = kind_of(target);
  }
}

void TypedWalk::follow_raw(const Type& target, Address address, At at) {
  const auto block = block_with(address);
  const std::uint64_t room = block ? block->contents.size() : 0;
  if (!block || block->contents.start != address || room < target.size) {
    if (block) graph_.add_edge(at.node, block->cell, at.route, Hold::interior);
    if (block && is_from_variables_) graph_[block->cell].is_rooted = true;
    if (target.has_pointers && (!block || graph_[block->cell].claim <= Claim::number) &&
        may_be_object(address))
      inner_objects_.push_back({address, target.id, at.node, raw(at.route), Task::object});
    return;
  }
  const bool is_number = target.kind == Type::Kind::number || target.kind == Type::Kind::character;
  const bool is_one =
      target.kind == Type::Kind::record &&
      (is_made_for(target.size, room) || target.has_vtable || flexible_member(target) != nullptr);
  const bool is_known = target.kind != Type::Kind::unknown && target.size > 0;
  const Claim claim = is_number  ? Claim::number
                      : is_one   ? Claim::fitting
                      : is_known ? Claim::loose
                                 : Claim::none;
  const auto reached = reach(address, target.size, claim, at, Hold::raw);
  if (!reached || !reached->is_new) return;
  if (is_number) {
    graph_[reached->node].kind = kind_of_array(target);
  } else if (is_one || target.has_pointers) {
    queue({address, target.id, reached->node, at.deeper(),
           is_one ? Task::object : Task::guessed_array, 0, claim});
  }
}

std::optional<TypedWalk::Block> TypedWalk::block_with(Address address) const {
  const auto place = address ? index_.find(address) : std::nullopt;
  if (!place || !is_block(index_.state(place->cell))) return std::nullopt;
  return Block{place->cell, index_.contents(place->cell, address)};
}

// Variables are walked as themselves. In a process that stands still, free memory holds nothing.
bool TypedWalk::may_be_object(Address address) const {
  if (address.value() % word_size != 0 || variables_.contains(address)) return false;
  const auto place = index_.find(address);
  if (place && index_.state(place->cell) == CellState::free && !image_.is_running) return false;
  const Mapping* const mapping = find_mapping(image_.map, address);
  // A running process may have made its reserve writable since the map was read.
  return (mapping == nullptr || mapping->writable || mapping->inode == 0) && is_readable(address);
}

std::optional<TypedWalk::Reached> TypedWalk::reach(Address address, std::uint64_t size, Claim claim,
                                                   At from, Hold hold) {
  const auto block = block_with(address);
  if (!block || block->contents.start != address || block->contents.size() < size) {
    if (block) graph_.add_edge(from.node, block->cell, from.route, Hold::interior);
    return size > 0 && may_be_object(address) ? reach_unindexed(address, size, from, hold)
                                              : std::nullopt;
  }
  graph_.add_edge(from.node, block->cell, from.route, hold);
  HeapGraph::Facts& facts = graph_[block->cell];
  facts.is_rooted |= is_from_variables_;
  const bool is_new = claim > facts.claim;
  claimed_ += is_new && facts.claim == Claim::none ? 1 : 0;
  if (is_new) facts.claim = claim;
  return Reached{block->cell, block->contents.size(), is_new};
}

// A block that a running process has made since the heap was walked, or an object in a pool. It
// counts for nothing, but a list has to be followed through it.
std::optional<TypedWalk::Reached> TypedWalk::reach_unindexed(Address address, std::uint64_t size,
                                                             At from, Hold hold) {
  const std::size_t most = std::max<std::size_t>(1 << 18, index_.size() / 4);
  if (unindexed_.size() >= most && !unindexed_.contains(address)) return std::nullopt;
  const auto [place, is_new] = unindexed_.try_emplace(address);
  if (is_new) place->second = graph_.add_node();
  graph_.add_edge(from.node, place->second, from.route, hold);
  return Reached{place->second, is_readable(address + size - 1) ? size : 0, is_new};
}

TypedWalk::Dynamic TypedWalk::dynamic_type(Address first_word) {
  if (const auto found = dynamic_types_.find(first_word); found != dynamic_types_.end())
    return found->second;
  const BlockType& known = vtables_.of_first_word(first_word);
  if (!known.vtable) return {};
  const Symbol* const symbol = known.mangled.empty() ? types_.symbol_at(known.vtable) : nullptr;
  const std::string name =
      class_name(known.mangled, symbol != nullptr ? variable_name(symbol->name) : "");
  Dynamic dynamic{types_.class_with_vtable(known.vtable, name, image_)};
  if (dynamic.type != nullptr) {
    dynamic.kind = kind_of(*dynamic.type);
  } else if (!name.empty()) {
    dynamic.kind = graph_.kind({graph_.name(spell_class(name)), true});
  }
  return dynamic_types_[first_word] = dynamic;
}

BlockKind TypedWalk::kind_of(const Type& type) {
  kinds_.resize(std::max<std::size_t>(kinds_.size(), type.id + 1));
  BlockKind& kind = kinds_[type.id][0];
  if (kind == BlockKind::none) {
    const Type& named = *type.wrapped != nullptr ? **type.wrapped : type;
    kind = graph_.kind({graph_.name(named.name), !named.is_standard});
  }
  return kind;
}

BlockKind TypedWalk::kind_of_storage(const Type& container) {
  kinds_.resize(std::max<std::size_t>(kinds_.size(), container.id + 1));
  BlockKind& kind = kinds_[container.id][1];
  if (kind == BlockKind::none)
    kind = graph_.kind(
        {graph_.name(container.name), false, std::holds_alternative<form::Text>(*container.form)});
  return kind;
}

BlockKind TypedWalk::kind_of_array(const Type& element) {
  kinds_.resize(std::max<std::size_t>(kinds_.size(), element.id + 1));
  BlockKind& kind = kinds_[element.id][2];
  if (kind == BlockKind::none)
    kind = graph_.kind({graph_.name(element.name + "[]"), false, element.name == "char"});
  return kind;
}

}  // namespace heapspy
