#include "holders/graph_types.h"

#include <algorithm>

#include "base/memory_reader.h"
#include "types/relations.h"

namespace heapspy {

std::array<BlockKind, 3>& GraphTypes::kinds_of(const Type& type) {
  if (type.id >= kinds_.size()) kinds_.resize(type.id + 1);
  return kinds_[type.id];
}

BlockKind GraphTypes::kind(const Type& type) {
  BlockKind& kind = kinds_of(type)[0];
  if (kind == BlockKind::none) {
    const Type& named = unwrapped(type);
    kind = graph_.kind(
        {.name = graph_.name(named.name), .is_object = !named.is_standard, .type = &type});
  }
  return kind;
}

BlockKind GraphTypes::storage_kind(const Type& container) {
  BlockKind& kind = kinds_of(container)[1];
  if (kind == BlockKind::none) {
    kind = graph_.kind({.name = graph_.name(container.name),
                        .is_text = std::holds_alternative<form::Text>(*container.form),
                        .type = &container,
                        .is_storage = true});
  }
  return kind;
}

BlockKind GraphTypes::array_kind(const Type& element) {
  BlockKind& kind = kinds_of(element)[2];
  if (kind == BlockKind::none)
    kind = graph_.kind({graph_.name(element.name + "[]"), false, element.name == "char"});
  return kind;
}

Route GraphTypes::element_route(const Type& element, Route before) {
  return graph_.route(before, &element, [&] {
    return RouteStep{.kind = RouteStep::Kind::element,
                     .text = graph_.name("[]"),
                     .type = graph_.name(element.name),
                     .declared = &element};
  });
}

Route GraphTypes::field_route(const Type& owner, const Field& field, Route before, Joint joint) {
  constexpr std::array joints = {".", "->", ": "};
  if (joint == Joint::arrow && owner.is_rust) joint = Joint::dot;
  // Each joint needs a key of its own, and any address within the field will do.
  return graph_.route(before, &bytes_of(field)[raw(joint)], [&] {
    const bool is_named = !owner.is_standard && !owner.is_closure && owner.has_name;
    const std::string name = owner.name + (owner.is_rust ? "." : "::") + field.shown;
    return RouteStep{.kind = RouteStep::Kind::field,
                     .text = graph_.name(joints.at(raw(joint)) + field.shown),
                     .type = graph_.name(field.type->name),
                     .field = is_named ? graph_.name(name) : Name::none,
                     .declared = field.type,
                     .owner = &owner,
                     .has_arrow = joint == Joint::arrow};
  });
}

Route GraphTypes::route_to_word(BlockKind kind, std::uint64_t offset) {
  const KindFacts& facts = graph_.facts_of(kind);
  return facts.type == nullptr || facts.is_storage
             ? unknown_
             : route_to_word(*facts.type, offset, Joint::arrow);
}

Route GraphTypes::route_to_word(const Type& whole, std::uint64_t offset, Joint joint) {
  if (offset >= std::min<std::uint64_t>(whole.size, HeapGraph::far)) return unknown_;
  const Type* type = &whole;
  const auto [known, is_new] = words_.try_emplace({type, offset, joint});
  if (!is_new) return known->second;
  // A control block's own members do not say what it holds.
  const auto* const wrapper =
      *type->wrapped != nullptr ? std::get_if<form::Choice>(&*type->form) : nullptr;
  const std::vector<Field>* fields = wrapper != nullptr ? &wrapper->fields : &type->fields;
  Route route = Route::none;
  while (wrapper != nullptr || std::holds_alternative<form::Record>(*type->form)) {
    // A class that only a library defines has no size, and reaches to the next field.
    const Field* field = nullptr;
    for (const Field& each : *fields) {
      const bool is_unsized = each.type->kind == Type::Kind::unknown;
      if (each.offset <= offset && (is_unsized || offset - each.offset < each.type->size) &&
          (field == nullptr || each.offset >= field->offset))
        field = &each;
    }
    if (field == nullptr) break;
    if (!field->shown.empty())
      route = field_route(*type, *field, route, std::exchange(joint, Joint::dot));
    offset -= field->offset;
    type = field->type;
    fields = &type->fields;
    if (!std::holds_alternative<form::Record>(*type->form)) break;
  }
  return known->second = graph_.unknown_route(route);
}

}  // namespace heapspy
