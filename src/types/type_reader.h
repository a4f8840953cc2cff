#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <span>

#include "base/type_hint.h"
#include "types/scopes.h"
#include "types/type_store.h"

namespace heapspy {

// Makes types from DWARF entries, each once, and only when it is asked for.
class TypeReader {
 public:
  using FindDefinition = std::function<std::optional<Dwarf_Die>(std::string_view name)>;
  using IsOwnCrate = std::function<bool(std::string_view name)>;

  TypeReader(FindDefinition find_definition, IsOwnCrate is_own_crate,
             std::span<const TypeHint> hints)
      : find_definition_(std::move(find_definition)),
        is_own_crate_(std::move(is_own_crate)),
        hints_(hints) {}

  // Typedefs and qualifiers are looked through. No entry means `void`.
  const Type& read(std::optional<Dwarf_Die> entry);
  // That of a variable or a member.
  const Type& type_of(Dwarf_Die entry) { return read(entry_attribute(entry, DW_AT_type)); }
  // Null if no debug file defines it.
  const Type* find(std::string_view name);
  // Of a template's instance, which may be a function.
  std::vector<const Type*> read_arguments(Dwarf_Die entry);
  // For a hint about elements. See Type::is_hint.
  const Type& carry(const TypeHint& hint);

  TypeStore store;
  Scopes scopes;

 private:
  struct Resolved {
    Dwarf_Die entry;
    std::optional<Dwarf_Die> alias;  // The innermost typedef, which names a nameless structure.
  };

  static std::optional<Resolved> resolve(std::optional<Dwarf_Die> entry);
  std::string name_of(std::optional<Dwarf_Die> entry, int depth = 0);
  std::string record_name(const Resolved& record);
  bool is_library(const Type& type, const Resolved& record) const;
  void read_pointer(Type& type, Dwarf_Die entry);
  void read_array(Type& type, Dwarf_Die entry);
  void read_record(Type& type, const Resolved& record);
  std::optional<Field> read_field(const Type& owner, Dwarf_Die member);
  form::Choice read_choice(const Type& owner, Dwarf_Die part);
  void apply_hint(const TypeHint& hint, Type& type);

  FindDefinition find_definition_;
  IsOwnCrate is_own_crate_;
  std::span<const TypeHint> hints_;
  absl::flat_hash_map<const void*, const Type*> known_;
  int depth_ = 0;
};

}  // namespace heapspy
