#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "symbols/dwarf_entry.h"

namespace heapspy {

// DWARF has no link from an entry to the one around it. This finds it.
class Scopes {
 public:
  // Where it was declared, which for a definition or an inlined call is another entry's place.
  // Blocks of code are looked through. Empty at the top of a unit.
  std::optional<Dwarf_Die> scope_of(Dwarf_Die entry);
  // With its namespaces and classes, and for a variable with its function.
  std::string qualified_name(Dwarf_Die entry);

 private:
  std::optional<Dwarf_Die> parent_of(Dwarf_Die entry);

  absl::flat_hash_map<const void*, std::vector<Dwarf_Die>> children_;
};

// What a scope adds to the names in it. Nothing, for a namespace that nobody writes.
std::string scope_prefix(Dwarf_Die scope);

}  // namespace heapspy
