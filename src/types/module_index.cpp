#include "types/module_index.h"

#include <algorithm>

#include "types/containers.h"
#include "types/libraries.h"
#include "types/locations.h"
#include "types/scopes.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

// A structure that has no name of its own goes by its typedef.
std::optional<Dwarf_Die> record_of(Dwarf_Die entry) {
  if (tag_of(entry) != DW_TAG_typedef)
    return is_record(tag_of(entry)) ? std::optional(entry) : std::nullopt;
  const auto target = entry_attribute(entry, DW_AT_type);
  return target && is_record(tag_of(*target)) && !has_attribute(*target, DW_AT_name) ? target
                                                                                     : std::nullopt;
}

bool ends_in_open_array(Dwarf_Die record) {
  std::optional<Dwarf_Die> last;
  for_each_child(record, [&](Dwarf_Die child) {
    if (tag_of(child) == DW_TAG_member) last = entry_attribute(child, DW_AT_type);
  });
  return last && tag_of(*last) == DW_TAG_array_type && array_length(*last) <= 1;
}

}  // namespace

ModuleIndex::ModuleIndex(std::span<Dwarf* const> files,
                         const std::function<void(double)>& progress) {
  std::vector<Dwarf_Die> units;
  for (Dwarf* const file : files) {
    Dwarf_CU* unit = nullptr;
    Dwarf_Die entry{};
    while (dwarf_get_units(file, unit, &unit, nullptr, nullptr, &entry, nullptr) == 0)
      units.push_back(entry);
  }
  for (std::size_t index = 0; index < units.size(); ++index) {
    progress(static_cast<double>(index) / static_cast<double>(units.size()));
    add_scope(units[index], "", 0);
  }
  std::ranges::stable_sort(records_, {}, &Record::size);
  with_tail_ = Lazy<std::vector<Dwarf_Die>>([this] {
    std::vector<Dwarf_Die> found;
    for (const Record& record : records_) {
      if (ends_in_open_array(*record_of(record.entry))) found.push_back(record.entry);
    }
    return found;
  });
}

void ModuleIndex::add_scope(Dwarf_Die scope, const std::string& prefix, int depth) {
  if (depth >= deepest_nesting) return;
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    if (depth == 0)
      crate_ =
          tag == DW_TAG_namespace && is_in_rust(child) ? text_attribute(child, DW_AT_name) : "";
    if (tag == DW_TAG_subprogram && !crate_.empty()) note_function(child, depth);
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
    if (is_new) add_record(entry, name);
    // In C, a typedef may have the name of the structure that it stands for.
    if (tag_of(place->second) == DW_TAG_typedef && is_record(tag_of(entry))) {
      place->second = entry;
      add_record(entry, name);
    } else if (!is_new && is_from_standard_library(name)) {
      return;
    }
  }
  add_scope(entry, name + "::", depth + 1);
}

// Of a standard library's types, programs allocate only the containers and their control blocks.
void ModuleIndex::add_record(Dwarf_Die entry, const std::string& name) {
  const auto record = record_of(entry);
  const std::uint64_t size = record ? number_attribute(*record, DW_AT_byte_size).value_or(0) : 0;
  if (size >= word_size &&
      (!is_from_standard_library(name) ||
       find_container_rule(without_arguments(name), !crate_.empty()) != nullptr))
    records_.push_back({size, entry});
}

void ModuleIndex::note_function(Dwarf_Die function, int depth) {
  constexpr std::size_t enough = 16;
  Crate& crate = crates_[crate_];
  crate.has_main |= depth == 1 && has_attribute(function, DW_AT_main_subprogram);
  if (crate.functions.size() < enough) crate.functions.push_back(function);
}

bool ModuleIndex::has_own_crate(std::string_view name) const {
  const auto crate = crates_.find(name);
  return crate != crates_.end() &&
         (crate->second.has_main || std::ranges::any_of(crate->second.functions, is_own_function));
}

std::vector<Dwarf_Die> ModuleIndex::records_of_size(std::uint64_t least, std::uint64_t most) const {
  std::vector<Dwarf_Die> found;
  for (auto record = std::ranges::lower_bound(records_, least, {}, &Record::size);
       record != records_.end() && record->size <= most; ++record)
    found.push_back(record->entry);
  return found;
}

std::optional<Dwarf_Die> ModuleIndex::definition(std::string_view name) const {
  const auto found = definitions_.find(std::hash<std::string_view>()(name));
  return found != definitions_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace heapspy
