#include "types/members.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "types/allocation_type.h"

namespace heapspy {
namespace {

constexpr std::string_view shared_count = "use_count";

// In libstdc++ and libc++.
bool is_shared_count(std::string_view field) {
  return field == "_M_use_count" || field == "__shared_owners_";
}

const std::string& shown_name(const Type& record) {
  return *record.wrapped != nullptr ? (*record.wrapped)->name : record.name;
}

// `whole` says where the record is. `enters` chooses among its fields, by their offsets and sizes.
void for_each_member(const Type& record, const Member& whole,
                     const std::function<bool(std::uint64_t, std::uint64_t)>& enters,
                     const std::function<void(const Member&)>& visit, int depth = 0) {
  constexpr int deepest = 16;
  for (const Field& field : record.fields) {
    Member member{whole.path, whole.name, whole.offset + field.offset, field.type};
    if (depth > deepest || !enters(member.offset, field.type->size)) continue;
    if (!record.is_standard && record.has_name) member.name.type = record.name;
    if (!record.is_standard || is_shared_count(field.name)) {
      member.name.field = record.is_standard ? shared_count : field.name;
      if (!field.name.empty()) member.path += "." + member.name.field;
    }
    const bool is_library_object =
        field.type->is_standard && !record.is_standard && !field.name.empty();
    if (field.type->kind == Type::Kind::record && !is_library_object) {
      for_each_member(*field.type, member, enters, visit, depth + 1);
    } else if (!member.name.field.empty()) {
      visit(member);
    }
  }
}

Member whole_of(const Type& record) {
  return {shown_name(record), {shown_name(record)}};
}

using Records = std::map<std::string, const Type*>;

void add_variable_types(ProgramTypes& types, Dwarf_Die scope, Records& found, int depth) {
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    if (tag == DW_TAG_lexical_block && depth < deepest_nesting)
      add_variable_types(types, child, found, depth + 1);
    if (tag != DW_TAG_formal_parameter && tag != DW_TAG_variable) return;
    const Type* type = &types.type_of(child);
    if (type->kind != Type::Kind::pointer) return;
    // A function that also clears its caller's pointer takes the address of that.
    for (int stars = 0; stars < 2 && type != nullptr && type->kind == Type::Kind::pointer; ++stars)
      type = *type->target;
    if (type != nullptr && type->kind == Type::Kind::record) found.try_emplace(type->name, type);
  });
}

// False if none of the records has that size.
bool fit(const Records& records, std::optional<std::uint64_t> offset, std::uint64_t size,
         FreedVariables& found) {
  // An allocator rounds a size up by less than this, or by a quarter.
  constexpr std::uint64_t most_rounding = 24;
  std::vector<Member> fitting;
  bool has_size = false;
  for (const auto& [name, record] : records) {
    if (size != 0 && size - record->size >= std::max(most_rounding, record->size / 4)) continue;
    has_size = true;
    const auto is_array_of_pointers = [](const Field& field) {
      return field.type->kind == Type::Kind::array && field.type->has_pointers;
    };
    found.has_nameless_member |=
        size != 0 && (offset ? record->is_standard && record->has_pointers && *offset < record->size
                             : std::ranges::any_of(record->fields, is_array_of_pointers));
    std::vector<Member> members = offset ? members_at(*record, *offset) : std::vector<Member>();
    std::erase_if(members, [](const Member& member) { return !member.type->has_pointers; });
    if (members.empty()) continue;
    // Of a union's members, only what their names share is known.
    std::string& path = members.front().path;
    for (const Member& other : members) {
      while (other.path != path && !other.path.starts_with(path + "."))
        path.resize(path.rfind('.'));
    }
    fitting.push_back(std::move(members.front()));
  }
  if (fitting.size() == 1) found.member = fitting.front();
  return has_size;
}

}  // namespace

std::vector<Member> members_at(const Type& record, std::uint64_t offset) {
  std::vector<Member> found;
  for_each_member(
      record, whole_of(record),
      [&](std::uint64_t start, std::uint64_t size) { return offset - start < size; },
      [&](const Member& member) { found.push_back(member); });
  return found;
}

std::optional<Member> find_count(const Type& record, const FieldName& name) {
  std::optional<Member> found;
  for_each_member(
      record, whole_of(record),
      [](std::uint64_t /*start*/, std::uint64_t /*size*/) { return true; },
      [&](const Member& member) {
        const bool is_named = member.path == name.text() || member.name.text() == name.text();
        if (!found && is_named && !member.type->has_pointers &&
            std::has_single_bit(member.type->size) && member.type->size <= word_size)
          found = member;
      });
  return found;
}

std::string find_flaw(ProgramTypes& types, const FieldName& name) {
  const Type* const record = types.find(name.type);
  if (record == nullptr) return "no debug file defines " + name.type;
  if (name.field == shared_count || find_count(*record, {record->name, name.field})) return "";
  return fmt::format("{} has no integer called {}", name.type, name.field);
}

const Type* find_block_type(ProgramTypes& types, std::span<const Address> calls,
                            std::uint64_t size) {
  std::vector<Address> returns;
  for (const Address call : calls) returns.push_back(call + 1);
  for (const Type* const type : find_allocation_types(types, returns)) {
    if (type->kind == Type::Kind::record && type->size <= size) return type;
  }
  return nullptr;
}

FreedVariables find_freed_member(ProgramTypes& types, Dwarf_Die function,
                                 std::optional<std::uint64_t> offset, std::uint64_t size) {
  Records records;
  add_variable_types(types, function, records, 0);
  if (const auto origin = entry_attribute(function, DW_AT_abstract_origin))
    add_variable_types(types, *origin, records, 0);
  FreedVariables found{.has_structure = !records.empty()};
  found.is_in_tail = std::ranges::any_of(records, [&](const auto& each) {
    const std::vector<Field>& fields = each.second->fields;
    return !fields.empty() && fields.back().type->size == 0 &&
           fields.back().type->kind == Type::Kind::array &&
           offset.value_or(size) >= each.second->size;
  });
  if (fit(records, offset, size, found) || size == 0) return found;
  // As in `free(parent->child)`.
  Records children;
  for (const auto& [name, record] : records) {
    for (const Field& field : record->fields) {
      const Type* const child =
          field.type->kind == Type::Kind::pointer ? *field.type->target : nullptr;
      if (child != nullptr && child->kind == Type::Kind::record)
        children.try_emplace(child->name, child);
    }
  }
  FreedVariables of_children;
  fit(children, offset, size, of_children);
  found.member = of_children.member;
  return found;
}

}  // namespace heapspy
