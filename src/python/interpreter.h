#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <string_view>

#include "symbols/module.h"

namespace heapspy::python {

inline constexpr int oldest_minor = 10;
inline constexpr int newest_minor = 15;
// The hook that sees an object being taken from a free list goes by this name.
inline constexpr std::string_view birth_function = "_Py_NewReference";

// CPython in one module, as its exported symbols describe it.
struct Interpreter {
  const Module* module = nullptr;
  int minor = 0;     // Of version 3. It is 0 before 3.10.
  std::string name;  // Such as "CPython 3.11".
  // Why its layouts are not known, if they are not.
  std::optional<std::string> why_unknown;
  absl::flat_hash_map<std::string_view, AddressRange> symbols;

  // Both are null if it has no such symbol.
  AddressRange range_of(std::string_view symbol) const;
  Address address_of(std::string_view symbol) const { return range_of(symbol).start; }
};

// A `program` that uses the library may have taken over some of its variables, by copy relocations.
std::optional<Interpreter> find_interpreter(const Module& module, const Module* program = nullptr);

}  // namespace heapspy::python
