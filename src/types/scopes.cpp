#include "types/scopes.h"

#include <algorithm>

namespace heapspy {

std::string scope_prefix(Dwarf_Die scope) {
  const std::string_view name = text_attribute(scope, DW_AT_name);
  const bool is_unwritten =
      name.empty() || name == "__cxx11" || name == "__1" || name == "__debug" ||
      name.starts_with("{impl#") ||
      (tag_of(scope) == DW_TAG_namespace && has_attribute(scope, DW_AT_export_symbols));
  return is_unwritten ? "" : std::string(name) + "::";
}

// Entries lie in the file in the order of a walk through their tree.
std::optional<Dwarf_Die> Scopes::parent_of(Dwarf_Die entry) {
  Dwarf_Die scope{};
  if (dwarf_diecu(&entry, &scope, nullptr, nullptr) == nullptr) return std::nullopt;
  std::optional<Dwarf_Die> parent;
  for (int depth = 0; depth < deepest_nesting; ++depth) {
    const auto [place, is_new] = children_.try_emplace(scope.addr);
    std::vector<Dwarf_Die>& children = place->second;
    if (is_new) for_each_child(scope, [&](Dwarf_Die child) { children.push_back(child); });
    const auto after = std::ranges::upper_bound(children, entry.addr, {}, &Dwarf_Die::addr);
    if (after == children.begin() || after[-1].addr == entry.addr) break;
    scope = after[-1];
    if (tag_of(scope) != DW_TAG_lexical_block) parent = scope;
  }
  return parent;
}

std::optional<Dwarf_Die> Scopes::scope_of(Dwarf_Die entry) {
  for (const unsigned link : {DW_AT_abstract_origin, DW_AT_abstract_origin, DW_AT_specification}) {
    if (has_attribute(entry, link)) entry = entry_attribute(entry, link).value_or(entry);
  }
  return parent_of(entry);
}

std::string Scopes::qualified_name(Dwarf_Die entry) {
  std::string name(text_attribute(entry, DW_AT_name));
  const bool is_variable = tag_of(entry) == DW_TAG_variable;
  auto scope = scope_of(entry);
  for (int depth = 0; scope && depth < deepest_nesting; ++depth, scope = scope_of(*scope)) {
    if (tag_of(*scope) == DW_TAG_subprogram && !is_variable) break;
    name.insert(0, scope_prefix(*scope));
  }
  return name;
}

}  // namespace heapspy
