#include "types/module_index.h"

#include "types/locations.h"
#include "types/scopes.h"
#include "types/spelling.h"

namespace heapspy {

ModuleIndex::ModuleIndex(Dwarf* dwarf, const std::function<void(double)>& progress) {
  std::vector<Dwarf_Die> units;
  for (Dwarf* const file : {dwarf, dwarf_getalt(dwarf)}) {
    Dwarf_CU* unit = nullptr;
    Dwarf_Die entry{};
    while (file != nullptr &&
           dwarf_get_units(file, unit, &unit, nullptr, nullptr, &entry, nullptr) == 0)
      units.push_back(entry);
  }
  for (std::size_t index = 0; index < units.size(); ++index) {
    progress(static_cast<double>(index) / static_cast<double>(units.size()));
    add_scope(units[index], "", 0);
  }
}

void ModuleIndex::add_scope(Dwarf_Die scope, const std::string& prefix, int depth) {
  if (depth >= deepest_nesting) return;
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    if (tag == DW_TAG_namespace) {
      add_scope(child, prefix + scope_prefix(child), depth + 1);
    } else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) {
      if (!has_attribute(child, DW_AT_declaration)) add_scope(child, "", depth + 1);
    } else if (tag == DW_TAG_variable) {
      if (storage_of(child) != Storage::automatic) variables_.push_back(child);
    } else if (is_record(tag) || tag == DW_TAG_typedef || tag == DW_TAG_base_type) {
      // Only a hint could name a typedef, and none would name one of a class's.
      if (tag != DW_TAG_typedef || !is_record(tag_of(scope))) add_type(child, prefix, depth);
    }
  });
}

void ModuleIndex::add_type(Dwarf_Die entry, const std::string& prefix, int depth) {
  const std::string_view own = text_attribute(entry, DW_AT_name);
  if (own.empty()) return;
  const std::string name = prefix + std::string(own);
  if (!has_attribute(entry, DW_AT_declaration)) {
    const auto [place, is_new] =
        definitions_.try_emplace(std::hash<std::string_view>()(name), entry);
    // In C, a typedef may have the name of the structure that it stands for.
    if (tag_of(place->second) == DW_TAG_typedef && is_record(tag_of(entry))) {
      place->second = entry;
    } else if (!is_new && is_from_standard_library(name)) {
      return;
    }
  }
  add_scope(entry, name + "::", depth + 1);
}

std::optional<Dwarf_Die> ModuleIndex::definition(std::string_view name) const {
  const auto found = definitions_.find(std::hash<std::string_view>()(name));
  return found != definitions_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace heapspy
