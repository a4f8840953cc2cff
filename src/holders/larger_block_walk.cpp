// The part of TypedWalk for a block that is larger than the type which its pointer declares.

#include <algorithm>

#include "base/heap_census.h"
#include "holders/typed_walk.h"
#include "types/relations.h"

namespace heapspy {

// What the pointer declares is no guess, even if the rest of the block is.
void TypedWalk::adopt(const Type& type, const OpenPointer& pointer,
                      const OpenPointers::Target& target) {
  graph_[target.cell].claim = Claim::fitting;
  graph_[target.cell].is_inferred = true;
  graph_[target.cell].kind = names_.kind(type);
  block_ = index_.contents(target.cell, target.start());
  const At at{.address = target.start(),
              .node = target.cell,
              .joint = GraphTypes::Joint::arrow,
              .context = pointer.context};
  if (const Type* const link = pointer.link()) {
    is_inferring_ = pointer.is_inferred;
    walk(*link, at + pointer.offset);
    walked_part_ = {target.start() + pointer.offset, target.start() + pointer.offset + link->size};
  }
  is_inferring_ = true;
  walk(type, at);
  walk_tail(type, at, block_.size());
  walked_part_ = {};
  tick();
}

void TypedWalk::run_guessed_array(const Job& job) {
  const OpenPointer pointer{.target = &types_.store()[job.type],
                            .context = job.context != 0 ? &types_.store()[job.context] : nullptr,
                            .is_inferred = is_inferring_};
  if (!walk_as_array(pointer, {job.address, job.node}))
    walk_as_header(pointer, {job.address, job.node});
}

bool TypedWalk::walk_as_array(const OpenPointer& pointer, const OpenPointers::Target& target) {
  constexpr std::uint64_t most_checked = 64;
  const Type& element = *pointer.target;
  block_ = index_.contents(target.cell, target.start());
  const std::uint64_t count = block_.size() / element.size;
  // An array that has room to grow ends with whatever was there before.
  const std::uint64_t checked = std::min(most_checked, (count + 1) / 2 + (count == 2 ? 1 : 0));
  if (count < 2 && element.kind != Type::Kind::pointer) return false;
  const bool is_link = links_to_itself(element);
  bool has_pointer = false;
  for (std::uint64_t index = 0; index < checked; ++index) {
    const Address address = target.start() + index * element.size;
    if (!looks_like(element, address, has_pointer) ||
        (is_link && !has_links_in_step(element, address, element.size)))
      return false;
    has_pointer &= index > 0;
  }
  // A chunk's header may be followed by nothing but zeros.
  if (is_link && !has_pointer) return false;
  is_inferring_ = pointer.is_inferred;
  graph_[target.cell].kind = names_.array_kind(element);
  walk_elements(
      element, {.address = target.start(), .node = target.cell, .context = pointer.context}, count);
  return true;
}

bool TypedWalk::walk_as_header(const OpenPointer& pointer, const OpenPointers::Target& target) {
  block_ = index_.contents(target.cell, target.start());
  if (!has_links_in_step(*pointer.target, target.start(), block_.size())) return false;
  is_inferring_ = pointer.is_inferred;
  walk(*pointer.target, {.address = target.start(),
                         .node = target.cell,
                         .joint = GraphTypes::Joint::arrow,
                         .context = pointer.context});
  return true;
}

// A pool's objects point to their like at a stride of its own, in blocks of this one's size.
bool TypedWalk::has_links_in_step(const Type& type, Address address, std::uint64_t stride) {
  return std::ranges::all_of(type.fields, [&](const Field& field) {
    const Type* const target =
        field.type->kind == Type::Kind::pointer ? *field.type->target : nullptr;
    if (target == nullptr || !is_same(*target, type)) return true;
    const Address next = pointer(address + field.offset);
    const auto block = block_with(next);
    return !block || size_class_of(block->contents.size()) != size_class_of(block_.size()) ||
           (next - block->contents.start) % stride == 0;
  });
}

// Whether each pointer that the type declares is null or points to memory.
bool TypedWalk::looks_like(const Type& type, Address address, bool& has_pointer) {
  if (type.kind == Type::Kind::pointer) {
    const Address target = pointer(address);
    has_pointer |= static_cast<bool>(target);
    return !target || find_mapping(image_.map, target) != nullptr;
  }
  const auto* const record = std::get_if<form::Record>(&*type.form);
  return record == nullptr || std::ranges::all_of(record->fields, [&](const Field& field) {
           return looks_like(*field.type, address + field.offset, has_pointer);
         });
}

// Where classes are made by hand, an object's header points to a static table for its class.
Address TypedWalk::table_in(const Type& type, Address address) {
  for (const Field& field : type.fields) {
    const Type* const target =
        field.type->kind == Type::Kind::pointer ? *field.type->target : nullptr;
    if (target == nullptr ||
        std::ranges::none_of(target->fields, [](const Field& each) { return each.type->is_code; }))
      continue;
    const Address table = pointer(address + field.offset);
    if (types_.module_at(table) != nullptr) return table;
  }
  return {};
}

}  // namespace heapspy
