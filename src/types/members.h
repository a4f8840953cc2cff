#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/field_name.h"
#include "types/program_types.h"

namespace heapspy {

// A part of a record that has no parts of its own, or none that are the program's.
struct Member {
  std::string path;  // From the whole record, as in "Upload.retry.buffer".
  FieldName name;    // By the record that declares it.
  std::uint64_t offset = 0;
  const Type* type = nullptr;
};

// Those that cover the offset: one, unless it is in a union.
std::vector<Member> members_at(const Type& record, std::uint64_t offset);
// An integer of that name in the record, or in one that is a part of it. A shared pointer's count
// is `use_count`, of the type that it points to.
std::optional<Member> find_count(const Type& record, const FieldName& name);
// Why no object can have such a count. Empty if one can.
std::string find_flaw(ProgramTypes& types, const FieldName& name);

// The structure that blocks of this size from these calls are. Null if that is not known.
const Type* find_block_type(ProgramTypes& types, std::span<const Address> calls,
                            std::uint64_t size);

// What a function frees at `pc`, going by the variables that it has there.
struct FreedVariables {
  // The pointer at `offset`, if just one of its types has one there and fits the size.
  std::optional<Member> member;
  // A type fits, though no member can be named: it is a standard library's, or has an array.
  bool has_nameless_member = false;
  bool is_in_tail = false;  // The offset is in the flexible array at the end of one of its types.
  bool has_debug_information = true;
  bool has_structure = false;  // Or it has only raw memory, as a wrapper of free does.
};
// `size` is the usable one, or 0.
FreedVariables find_freed_member(ProgramTypes& types, Dwarf_Die function,
                                 std::optional<std::uint64_t> offset, std::uint64_t size);

}  // namespace heapspy
