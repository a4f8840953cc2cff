#include "types/type_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "types/containers.h"
#include "types/libraries.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

bool is_pointer_tag(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
         tag == DW_TAG_rvalue_reference_type;
}

std::uint64_t alignment_of(Dwarf_Die entry, std::uint64_t natural) {
  constexpr std::uint64_t largest = 4096;
  return std::clamp<std::uint64_t>(number_attribute(entry, DW_AT_alignment).value_or(natural), 1,
                                   largest);
}

void read_number(Type& type, Dwarf_Die entry) {
  const auto encoding = number_attribute(entry, DW_AT_encoding).value_or(0);
  type.kind = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char
                  ? Type::Kind::character
                  : Type::Kind::number;
  type.size = number_attribute(entry, DW_AT_byte_size).value_or(word_size);
  type.alignment = alignment_of(entry, std::min<std::uint64_t>(type.size, 2 * word_size));
  if (encoding == DW_ATE_boolean) type.largest = 1;
  if (tag_of(entry) != DW_TAG_enumeration_type) return;
  for_each_child(entry, [&](Dwarf_Die child) {
    const std::uint64_t value = number_attribute(child, DW_AT_const_value).value_or(0);
    const std::uint64_t bits = value == 0 ? 0 : ~0ULL >> std::countl_zero(value);
    type.largest = type.largest.value_or(0) | bits;
  });
}

// Those before the first that is left at its default. All, if the compiler does not say.
std::size_t count_written_arguments(Dwarf_Die record) {
  std::size_t count = 0;
  std::size_t written = SIZE_MAX;
  for_each_child(record, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    if (tag == DW_TAG_GNU_template_parameter_pack || tag == DW_TAG_GNU_template_template_param)
      count = SIZE_MAX / 2;
    if (tag != DW_TAG_template_type_parameter && tag != DW_TAG_template_value_parameter) return;
    written = has_attribute(child, DW_AT_default_value) ? std::min(written, count) : SIZE_MAX;
    ++count;
  });
  return std::max<std::size_t>(written, 1);
}

// rustc calls them "app::serve::{async_fn_env#0}", with any arguments after that.
bool is_async_state(std::string_view name) {
  name = without_arguments(name);
  return name.substr(name.rfind(':') + 1).starts_with("{async_");
}

}  // namespace

std::optional<TypeReader::Resolved> TypeReader::resolve(std::optional<Dwarf_Die> entry) {
  std::optional<Dwarf_Die> alias;
  for (int depth = 0; entry && depth < deepest_nesting; ++depth) {
    const int tag = tag_of(*entry);
    if (has_attribute(*entry, DW_AT_signature)) {
      entry = entry_attribute(*entry, DW_AT_signature);
    } else if (is_alias(tag)) {
      if (tag == DW_TAG_typedef) alias = entry;
      entry = entry_attribute(*entry, DW_AT_type);
    } else {
      return Resolved{*entry, alias};
    }
  }
  return std::nullopt;
}

std::string TypeReader::record_name(const Resolved& record) {
  if (!text_attribute(record.entry, DW_AT_name).empty()) {
    // C libraries often have `typedef struct _Table Table`, and only the latter is ever written.
    const std::string name = scopes.qualified_name(record.entry);
    const auto alias = name.starts_with('_') ? find_definition_(name.substr(1)) : std::nullopt;
    const auto target = alias && tag_of(*alias) == DW_TAG_typedef
                            ? entry_attribute(*alias, DW_AT_type)
                            : std::nullopt;
    return target && text_attribute(*target, DW_AT_name) == name ? name.substr(1) : name;
  }
  const auto scope = scopes.scope_of(record.entry);
  const bool is_local = scope && tag_of(*scope) == DW_TAG_subprogram;
  bool is_lambda = is_local && tag_of(record.entry) == DW_TAG_class_type;
  for_each_child(record.entry, [&](Dwarf_Die child) {
    is_lambda |= text_attribute(child, DW_AT_name).starts_with("operator()");
  });
  if (is_lambda) return is_local ? "lambda in " + scopes.qualified_name(*scope) : "lambda";
  if (record.alias) return scopes.qualified_name(*record.alias);
  return tag_of(record.entry) == DW_TAG_union_type ? "union" : "struct";
}

std::string TypeReader::name_of(std::optional<Dwarf_Die> entry, int depth) {
  const auto resolved = resolve(entry);
  if (!resolved || depth == deepest_nesting) return "void";
  const int tag = tag_of(resolved->entry);
  const auto inner = [&] {
    return name_of(entry_attribute(resolved->entry, DW_AT_type), depth + 1);
  };
  if (tag == DW_TAG_subroutine_type) return "function";
  if (tag == DW_TAG_array_type) {
    const std::uint64_t length = array_length(resolved->entry);
    return fmt::format("{}[{}]", inner(), length > 0 ? std::to_string(length) : "");
  }
  if (is_pointer_tag(tag) && !has_attribute(resolved->entry, DW_AT_name))
    return inner() + (tag == DW_TAG_pointer_type ? "*" : "&");
  return is_record(tag) ? record_name(*resolved) : scopes.qualified_name(resolved->entry);
}

const Type* TypeReader::find(std::string_view name) {
  const auto definition = find_definition_(name);
  return definition ? &read(definition) : nullptr;
}

const Type& TypeReader::read(std::optional<Dwarf_Die> entry) {
  auto resolved = resolve(entry);
  if (!resolved || depth_ >= 4 * deepest_nesting) return store.unknown();
  const void* const key = resolved->entry.addr;
  if (const auto found = known_.find(key); found != known_.end()) return *found->second;
  const int tag = tag_of(resolved->entry);
  const bool is_declared = has_attribute(resolved->entry, DW_AT_declaration);
  const std::string name = name_of(entry);
  if (const auto definition =
          is_declared ? find_definition_(scopes.qualified_name(resolved->entry)) : std::nullopt;
      definition && is_record(tag_of(*definition))) {
    const Type& defined = read(definition);
    return *(known_[key] = &defined);
  }

  // A damaged file may have a structure inside itself. There it is the unknown type.
  known_[key] = &store.unknown();
  Type& type = store.add();
  type.is_rust = is_in_rust(resolved->entry);
  type.is_standard = is_from_standard_library(name);
  type.name = spell_type(name, type.is_rust);
  if (is_record(tag) && !type.is_standard && type.name.ends_with('>'))
    type.name = with_first_arguments(type.name, count_written_arguments(resolved->entry));
  type.is_generic = name.find('<') != std::string::npos;
  type.is_coroutine = type.is_rust && is_async_state(name);
  if (is_record(tag))
    type.is_library =
        Lazy<bool>([this, &type, record = *resolved] { return is_library(type, record); });
  ++depth_;
  if (is_pointer_tag(tag)) {
    read_pointer(type, resolved->entry);
  } else if (tag == DW_TAG_array_type) {
    read_array(type, resolved->entry);
  } else if (!is_record(tag)) {
    read_number(type, resolved->entry);
  } else if (!is_declared) {
    read_record(type, *resolved);
  }
  --depth_;

  const ContainerRule* const rule =
      type.kind == Type::Kind::unknown || !type.is_standard
          ? nullptr
          : find_container_rule(without_arguments(name), type.is_rust);
  if (rule != nullptr) {
    type.has_pointers = true;
    type.wrapped = Lazy<const Type*>([rule, &type] { return find_wrapped(*rule, type); });
    type.form = Lazy<Form>([this, rule, &type, declared = type.form] {
      return describe_container(*rule, type, store).value_or(*declared);
    });
  }
  return *(known_[key] = &type);
}

bool TypeReader::is_library(const Type& type, const Resolved& record) const {
  if (type.is_standard || type.kind == Type::Kind::unknown) return true;
  if (!type.is_rust)
    return is_in_library_header(record.entry) ||
           (!type.is_closure && is_made_by_macro(record.entry, type));
  // A tuple or a slice is of no crate.
  const std::string_view crate = std::string_view(type.name).substr(0, type.name.find("::"));
  return crate.size() < type.name.size() &&
         crate.find_first_of("(&*[<") == std::string_view::npos && !is_own_crate_(crate);
}

void TypeReader::read_pointer(Type& type, Dwarf_Die entry) {
  const auto target = resolve(entry_attribute(entry, DW_AT_type));
  type.size = type.alignment = word_size;
  type.has_pointers = !target || tag_of(target->entry) != DW_TAG_subroutine_type;
  type.kind = type.has_pointers ? Type::Kind::pointer : Type::Kind::number;
  type.is_code = !type.has_pointers;
  if (!type.has_pointers) return;
  if (target && target->alias && has_attribute(target->entry, DW_AT_declaration))
    type.is_library = Lazy<bool>([alias = *target->alias] { return is_in_library_header(alias); });
  type.target = Lazy<const Type*>([this, entry] { return &type_of(entry); });
  type.form = Lazy<Form>([&type] { return Form(form::Pointer{.target = *type.target}); });
}

void TypeReader::read_array(Type& type, Dwarf_Die entry) {
  const Type& element = type_of(entry);
  const std::uint64_t length = array_length(entry);
  type.kind = Type::Kind::array;
  type.size = length * element.size;
  type.alignment = element.alignment;
  type.has_pointers = element.has_pointers;
  type.has_destructor = element.has_destructor;
  type.target = Lazy<const Type*>(&element);
  type.form = Lazy<Form>(Form(form::Array{&element, length}));
}

std::optional<Field> TypeReader::read_field(const Type& owner, Dwarf_Die member) {
  const auto offset = number_attribute(member, DW_AT_data_member_location);
  // A static member, a bit field, or a virtual base, whose place only the vtable knows.
  if (has_attribute(member, DW_AT_declaration) || has_attribute(member, DW_AT_bit_size) ||
      (!offset && has_attribute(member, DW_AT_data_member_location)))
    return std::nullopt;
  Field field{std::string(text_attribute(member, DW_AT_name)), offset.value_or(0),
              &type_of(member)};
  // The slice that ends a Rust structure lies just past it.
  if (field.offset > owner.size ||
      (field.offset < owner.size && field.type->size > owner.size - field.offset))
    return std::nullopt;
  if (!owner.is_standard || owner.name.starts_with("std::pair<")) field.shown = field.name;
  // Rust's tuples, and the captures of GCC's lambdas.
  if ((owner.is_rust || owner.is_closure) && field.shown.starts_with("__")) field.shown.erase(0, 2);
  // An async function's variables lie in numbered states, and in the futures that it awaits.
  if (owner.is_coroutine || (owner.is_rust && field.name == "__awaitee")) field.shown.clear();
  return field;
}

form::Choice TypeReader::read_choice(const Type& owner, Dwarf_Die part) {
  form::Choice choice;
  const auto member = entry_attribute(part, DW_AT_discr);
  if (const auto tag = member ? read_field(owner, *member) : std::nullopt) {
    choice.tag = tag->offset;
    choice.tag_size = tag->type->size;
  }
  for_each_child(part, [&](Dwarf_Die variant) {
    if (tag_of(variant) != DW_TAG_variant) return;
    const auto tag = number_attribute(variant, DW_AT_discr_value);
    if (!tag && has_attribute(variant, DW_AT_discr_value)) return;
    for_each_child(variant, [&](Dwarf_Die content) {
      if (auto field = read_field(owner, content))
        choice.fields.emplace_back(std::move(*field)).tag = tag;
    });
  });
  return choice;
}

std::vector<const Type*> TypeReader::read_arguments(Dwarf_Die entry) {
  std::vector<const Type*> arguments;
  for_each_child(entry, [&](Dwarf_Die child) {
    if (tag_of(child) == DW_TAG_template_type_parameter) arguments.push_back(&type_of(child));
    if (tag_of(child) != DW_TAG_GNU_template_parameter_pack) return;
    for_each_child(child, [&](Dwarf_Die packed) {
      if (tag_of(packed) == DW_TAG_template_type_parameter) arguments.push_back(&type_of(packed));
    });
  });
  return arguments;
}

void TypeReader::read_record(Type& type, const Resolved& record) {
  const Dwarf_Die entry = record.entry;
  type.kind = Type::Kind::record;
  type.size = number_attribute(entry, DW_AT_byte_size).value_or(0);
  type.is_closure = type.name.starts_with("lambda in ") || type.name == "lambda";
  type.has_name = record.alias || !text_attribute(entry, DW_AT_name).empty();
  type.arguments = Lazy<std::vector<const Type*>>([this, entry] { return read_arguments(entry); });
  std::optional<form::Choice> choice;
  for_each_child(entry, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    if (tag == DW_TAG_subprogram) {
      type.has_destructor |= text_attribute(child, DW_AT_name).starts_with('~') &&
                             !has_attribute(child, DW_AT_artificial);
      type.has_vtable |= has_attribute(child, DW_AT_virtuality);
    } else if (tag == DW_TAG_variant_part) {
      choice = read_choice(type, child);
      type.fields = choice->fields;
    } else if (tag == DW_TAG_member && text_attribute(child, DW_AT_name).starts_with("_vptr")) {
      type.has_vtable = true;
    } else if (tag == DW_TAG_member || tag == DW_TAG_inheritance) {
      if (auto field = read_field(type, child)) type.fields.push_back(std::move(*field));
      type.alignment = std::max(type.alignment, alignment_of(child, 1));
    }
  });
  for (const TypeHint& hint : hints_) {
    const bool is_by_alias = record.alias && scopes.qualified_name(*record.alias) == hint.record;
    if (hint.record == type.name || is_by_alias) apply_hint(hint, type);
  }
  std::vector<Field> with_pointers;
  for (const Field& field : type.fields) {
    type.alignment = std::max(type.alignment, field.type->alignment);
    type.has_vtable |= field.name.empty() && field.type->has_vtable;
    type.has_destructor |= field.type->has_destructor;
    if (field.type->has_pointers) with_pointers.push_back(field);
  }
  type.alignment =
      alignment_of(entry, std::max<std::uint64_t>(type.alignment, type.has_vtable ? word_size : 1));
  type.has_pointers = !with_pointers.empty();
  const bool overlaps = tag_of(entry) == DW_TAG_union_type && type.fields.size() > 1;
  type.form = Lazy<Form>(choice     ? Form(std::move(*choice))
                         : overlaps ? Form(form::Union{})
                                    : Form(form::Record{std::move(with_pointers)}));
}

const Type& TypeReader::carry(const TypeHint& hint) {
  Type& carrier = store.add();
  carrier.is_hint = true;
  carrier.arguments = Lazy<std::vector<const Type*>>([this, &hint] {
    const Type* const element = find(hint.type);
    return element != nullptr ? std::vector{element} : std::vector<const Type*>();
  });
  return carrier;
}

// The hinted type is read only when it is met: it may be the one that is being read now.
void TypeReader::apply_hint(const TypeHint& hint, Type& type) {
  for (Field& field : type.fields) {
    const bool is_inside =
        field.name.empty() && std::ranges::count(field.type->fields, hint.field, &Field::name) > 0;
    if (field.name != hint.field && !is_inside) continue;
    if (hint.is_for_elements) {
      field.hint = &carry(hint);
      continue;
    }
    const auto member = std::ranges::find_if(field.type->fields, [&](const Field& each) {
      return !hint.is_pointer && each.type->name == hint.type;
    });
    field.name = field.shown = hint.field;
    if (member != field.type->fields.end()) {
      field.type = member->type;
      continue;
    }
    const Type& declared = *field.type;
    Type& hinted = store.add();
    hinted.kind = Type::Kind::pointer;
    hinted.name =
        declared.name.starts_with("void") ? hint.type + declared.name.substr(4) : hint.type + "*";
    hinted.size = declared.size;
    hinted.alignment = declared.alignment;
    hinted.has_pointers = true;
    hinted.form = Lazy<Form>([this, &hint, &declared]() -> Form {
      const Type* target = find(hint.type);
      if (target == nullptr) return *declared.form;
      // The hint is for what lies at the end, of a `void**` or of an array of `void*`.
      const Type* const inner = *declared.target;
      if (inner != nullptr && inner->kind == Type::Kind::pointer)
        target = &store.pointer_to(*target);
      if (declared.kind == Type::Kind::array) return form::Array{target, declared.size / word_size};
      return form::Pointer{.target = target};
    });
    field.type = &hinted;
  }
}

}  // namespace heapspy
