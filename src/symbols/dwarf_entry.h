#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string_view>

namespace heapspy {

// Ways to read a DWARF entry. An attribute may come from the entry that this one completes.

// Real programs stay far below this. A damaged file may not.
inline constexpr int deepest_nesting = 128;

inline int tag_of(Dwarf_Die entry) {
  return dwarf_tag(&entry);
}

template <typename Visit>
void for_each_child(Dwarf_Die parent, const Visit& visit) {
  Dwarf_Die child{};
  for (int status = dwarf_child(&parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child)) {
    visit(child);
  }
}

inline std::optional<Dwarf_Die> entry_named_by(Dwarf_Attribute* reference) {
  if (reference == nullptr) return std::nullopt;
  // libdw looks for the target of DWARF 5's form in the wrong file, and GNU's has the same bytes.
  if (reference->form == DW_FORM_ref_sup4) reference->form = DW_FORM_GNU_ref_alt;
  Dwarf_Die other{};
  return dwarf_formref_die(reference, &other) != nullptr ? std::optional(other) : std::nullopt;
}

// As dwarf_attr_integrate, but by way of entry_named_by. `entry` becomes the one that has it.
inline Dwarf_Attribute* find_attribute(Dwarf_Die& entry, unsigned name, Dwarf_Attribute& found) {
  constexpr int most_links = 16;
  for (int links = 0; links < most_links; ++links) {
    if (dwarf_attr(&entry, name, &found) != nullptr) return &found;
    auto origin = entry_named_by(dwarf_attr(&entry, DW_AT_abstract_origin, &found));
    if (!origin) origin = entry_named_by(dwarf_attr(&entry, DW_AT_specification, &found));
    if (!origin) break;
    entry = *origin;
  }
  return nullptr;
}

// It lives as long as the file is open. Empty if there is none.
inline std::string_view text_attribute(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute{};
  const char* const text = dwarf_formstring(find_attribute(entry, name, attribute));
  return text != nullptr ? text : "";
}

inline std::optional<Dwarf_Word> number_attribute(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word value = 0;
  if (dwarf_formudata(find_attribute(entry, name, attribute), &value) != 0) return std::nullopt;
  return value;
}

inline std::optional<Dwarf_Die> entry_attribute(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute{};
  return entry_named_by(find_attribute(entry, name, attribute));
}

// Empty if it is not known. dwarf_decl_file would abort on an entry of a split unit.
inline std::string_view declaring_file(Dwarf_Die entry) {
  Dwarf_Attribute attribute{};
  Dwarf_Word number = 0;
  Dwarf_Die unit{};
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(find_attribute(entry, DW_AT_decl_file, attribute), &number) != 0 ||
      dwarf_diecu(&entry, &unit, nullptr, nullptr) == nullptr ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0)
    return "";
  const char* const file = dwarf_filesrc(files, number, nullptr, nullptr);
  return file != nullptr ? file : "";
}

// Where the compiler ran. A split unit may leave that to its skeleton.
inline std::string_view folder_of_unit(Dwarf_Die unit) {
  Dwarf_Attribute attribute{};
  const char* const text =
      dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_comp_dir, &attribute));
  return text != nullptr ? text : "";
}

// One that only gives another type a name or a qualifier.
inline bool is_alias(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

// The entry's own.
inline bool has_attribute(Dwarf_Die entry, unsigned name) {
  return dwarf_hasattr(&entry, name) != 0;
}

inline bool is_record(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

inline bool is_in_rust(Dwarf_Die entry) {
  Dwarf_Die unit{};
  return dwarf_diecu(&entry, &unit, nullptr, nullptr) != nullptr &&
         dwarf_srclang(&unit) == DW_LANG_Rust;
}

// Of all its dimensions together. 0 for a flexible member.
inline std::uint64_t array_length(Dwarf_Die array) {
  std::uint64_t length = 1;
  for_each_child(array, [&](Dwarf_Die range) {
    const auto last = number_attribute(range, DW_AT_upper_bound);
    length *= number_attribute(range, DW_AT_count).value_or(last ? *last + 1 : 0);
  });
  return length;
}

}  // namespace heapspy
