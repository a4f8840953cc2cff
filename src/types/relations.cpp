#include "types/relations.h"

#include <algorithm>
#include <set>

#include "base/address.h"

namespace heapspy {
namespace {

// Only a damaged file nests types more deeply.
constexpr int deepest_wrapping = 32;

const Type& behind_stars(const Type& type) {
  const Type* inner = &type;
  for (int depth = 0; depth < deepest_wrapping && *inner->target != nullptr; ++depth)
    inner = *inner->target;
  return *inner;
}

bool embeds_within(const Type& outer, const Type& inner, std::uint64_t offset, int depth) {
  if (offset == 0 && is_same(outer, inner)) return true;
  if (depth == deepest_wrapping || offset + inner.size > outer.size) return false;
  if (const Type* const element = outer.kind == Type::Kind::array ? *outer.target : nullptr)
    return element->size > 0 && embeds_within(*element, inner, offset % element->size, depth + 1);
  return std::ranges::any_of(outer.fields, [&](const Field& field) {
    return field.offset <= offset &&
           embeds_within(*field.type, inner, offset - field.offset, depth + 1);
  });
}

// The one member that takes up all of it, as in a cell, an atomic or a newtype.
const Type* sole_member_of(const Type& type) {
  const auto is_whole = [&](const Field& field) { return field.type->size == type.size; };
  if (std::ranges::count_if(type.fields, is_whole) != 1) return nullptr;
  return std::ranges::find_if(type.fields, is_whole)->type;
}

const Type* content_of(const Type& type) {
  if (*type.wrapped != nullptr) return *type.wrapped;
  if (const auto* const shared = std::get_if<form::SharedPointer>(&*type.form))
    return shared->object.target;
  if (const auto* const pointer = std::get_if<form::Pointer>(&*type.form))
    return pointer->target->kind == Type::Kind::record ? pointer->target : nullptr;
  const bool is_plain = std::holds_alternative<form::Record>(*type.form) ||
                        std::holds_alternative<form::Union>(*type.form);
  if (!is_plain || type.fields.empty()) return nullptr;
  const auto value = std::ranges::find_if(type.fields, [&](const Field& field) {
    return field.shown == (type.is_rust ? "1" : "second");
  });
  if (value != type.fields.end() && (type.is_standard || type.name.starts_with('(')))
    return value->type;
  return *type.is_library ? sole_member_of(type) : nullptr;
}

}  // namespace

const Field* flexible_member(const Type& type, std::uint64_t room) {
  if (type.fields.empty() || !std::holds_alternative<form::Record>(*type.form)) return nullptr;
  const Field& last = type.fields.back();
  const auto* const array = std::get_if<form::Array>(&*last.type->form);
  if (last.offset > room) return nullptr;
  const bool is_cut_short = last.offset > 0 && type.size > room;
  const bool is_flexible =
      array != nullptr ? array->count <= 1 || is_cut_short
                       : is_cut_short && std::holds_alternative<form::Union>(*last.type->form);
  return is_flexible ? &last : nullptr;
}

bool embeds(const Type& outer, const Type& inner, std::uint64_t offset) {
  return embeds_within(outer, inner, offset, 0);
}

const Type* sole_target_of(const Type& record) {
  const Type* target = nullptr;
  for (const Field& field : record.fields) {
    if (!field.type->has_pointers) continue;
    const Type& its = behind_stars(*field.type);
    if (&its == field.type || its.kind != Type::Kind::record ||
        (target != nullptr && !is_same(its, *target)))
      return nullptr;
    target = &its;
  }
  return target;
}

bool links_to_itself(const Type& record) {
  return std::ranges::any_of(record.fields, [&](const Field& field) {
    return *field.type->target != nullptr && field.type->has_pointers &&
           is_same(behind_stars(*field.type), record);
  });
}

bool is_bare_link(const Type& record) {
  const Type* const target = sole_target_of(record);
  std::uint64_t in_pointers = 0;
  for (const Field& field : record.fields)
    in_pointers += field.type->has_pointers ? field.type->size : 0;
  return target != nullptr && is_same(*target, record) && 2 * in_pointers > record.size;
}

std::vector<const Type*> records_in_arguments(const Type& generic) {
  constexpr std::size_t most = 256;
  std::vector<const Type*> found = {&generic};
  std::set<std::string_view> seen;
  for (std::size_t index = 0; index < std::min(found.size(), most); ++index) {
    const auto add = [&](const Type& type) {
      if (type.kind == Type::Kind::record && seen.insert(type.name).second) found.push_back(&type);
    };
    for (const Type* const argument : *found[index]->arguments) add(behind_stars(*argument));
    // GCC leaves out the arguments of some instances, and their bases have them.
    for (const Field& field : found[index]->fields) {
      if (field.name.empty() && field.type->is_generic) add(*field.type);
    }
  }
  found.erase(found.begin());
  return found;
}

const Type& payload_of(const Type& type) {
  const Type* inner = &type;
  for (int depth = 0; depth < deepest_wrapping && content_of(*inner) != nullptr; ++depth)
    inner = content_of(*inner);
  return *inner;
}

const Type* element_of(const Type& container) {
  const Type* element = std::visit(
      [](const auto& form) -> const Type* {
        if constexpr (requires { form.element; }) return form.element;
        if constexpr (requires { form.columns; })
          return form.columns.at(form.columns.back().type->size > 0 ? 1 : 0).type;
        return nullptr;
      },
      *container.form);
  // A key and a value come first. Hashes, orders and allocators have no data.
  const std::vector<const Type*>& arguments = *container.arguments;
  for (std::size_t index = std::min<std::size_t>(arguments.size(), 2);
       element == nullptr && !container.is_standard && index-- > 0;) {
    const Type& argument = *arguments[index];
    if (argument.kind != Type::Kind::unknown &&
        (argument.kind != Type::Kind::record || argument.size > 1))
      element = &argument;
  }
  return element != nullptr ? &payload_of(*element) : nullptr;
}

}  // namespace heapspy
