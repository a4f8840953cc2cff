#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace heapspy {

// The user's word on what a `void*` or a union holds.
struct TypeHint {
  std::string record;
  std::string field;
  std::string type;         // Without stars.
  bool is_pointer = false;  // It was written with one.

  std::string text() const { return record + "." + field + "=" + type + (is_pointer ? "*" : ""); }
};

// "STRUCT.FIELD=TYPE". Either name may start with "struct", "class" or "union".
std::optional<TypeHint> parse_type_hint(std::string_view text);

}  // namespace heapspy
