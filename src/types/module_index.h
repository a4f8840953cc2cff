#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "symbols/dwarf_entry.h"
#include "types/type.h"

namespace heapspy {

// One pass over a module's DWARF, for what cannot be found from an address of code.
class ModuleIndex {
 public:
  // `progress` is told the share that is done, and may throw.
  ModuleIndex(std::span<Dwarf* const> files, const std::function<void(double)>& progress);
  ModuleIndex(const ModuleIndex&) = delete;
  ModuleIndex& operator=(const ModuleIndex&) = delete;

  // Those that have one place for the life of the process, or of each thread.
  const std::vector<Dwarf_Die>& variables() const { return variables_; }
  // The first type or typedef that is defined with this qualified name.
  std::optional<Dwarf_Die> definition(std::string_view name) const;
  // The structures that a block may be, from one size up to another. Each name comes once.
  std::vector<Dwarf_Die> records_of_size(std::uint64_t least, std::uint64_t most) const;
  // Those that end in an array of no fixed length.
  const std::vector<Dwarf_Die>& records_with_tail() const { return *with_tail_; }
  // Whether a crate of Rust is in this module, and is the program's own.
  bool has_own_crate(std::string_view name) const;

 private:
  struct Record {
    std::uint64_t size;
    Dwarf_Die entry;
  };
  struct Crate {
    std::vector<Dwarf_Die> functions;  // The first few. Rust gives no file for a type.
    bool has_main = false;
  };

  void add_scope(Dwarf_Die scope, const std::string& prefix, int depth);
  void add_record(Dwarf_Die entry, const std::string& name);
  void note_function(Dwarf_Die function, int depth);
  void add_type(Dwarf_Die entry, const std::string& prefix, int depth);

  std::vector<Dwarf_Die> variables_;
  // By the name's hash: the names of a large C++ program take gigabytes.
  absl::flat_hash_map<std::size_t, Dwarf_Die> definitions_;
  std::vector<Record> records_;  // By size.
  Lazy<std::vector<Dwarf_Die>> with_tail_;
  absl::flat_hash_map<std::string_view, Crate> crates_;
  std::string_view crate_;  // That is being indexed, if any.
};

}  // namespace heapspy
