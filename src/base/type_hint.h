#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace heapspy {

// The user's word on what a `void*`, a union or a container holds.
struct TypeHint {
  std::string record;  // Empty if `field` is a variable.
  std::string field;
  std::string type;         // Without stars.
  bool is_pointer = false;  // It was written with one.
  bool is_for_elements = false;

  std::string text() const;
};

// "STRUCT.FIELD=TYPE", or for a container's elements "STRUCT.FIELD[]=TYPE" or "VARIABLE[]=TYPE".
// Either name may start with "struct", "class" or "union".
std::optional<TypeHint> parse_type_hint(std::string_view text);

}  // namespace heapspy
