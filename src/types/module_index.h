#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <string>
#include <vector>

#include "symbols/dwarf_entry.h"

namespace heapspy {

// One pass over a module's DWARF, for what cannot be found from an address of code.
class ModuleIndex {
 public:
  // `progress` is told the share that is done, and may throw.
  ModuleIndex(Dwarf* dwarf, const std::function<void(double)>& progress);

  // Those that have one place for the life of the process, or of each thread.
  const std::vector<Dwarf_Die>& variables() const { return variables_; }
  // The first type or typedef that is defined with this qualified name.
  std::optional<Dwarf_Die> definition(std::string_view name) const;

 private:
  void add_scope(Dwarf_Die scope, const std::string& prefix, int depth);
  void add_type(Dwarf_Die entry, const std::string& prefix, int depth);

  std::vector<Dwarf_Die> variables_;
  // By the name's hash: the names of a large C++ program take gigabytes.
  absl::flat_hash_map<std::size_t, Dwarf_Die> definitions_;
};

}  // namespace heapspy
