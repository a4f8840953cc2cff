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

// It lives as long as the file is open. Empty if there is none.
inline std::string_view text_attribute(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute{};
  const char* const text = dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
  return text != nullptr ? text : "";
}

inline std::optional<Dwarf_Word> number_attribute(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, name, &attribute), &value) != 0)
    return std::nullopt;
  return value;
}

inline std::optional<Dwarf_Die> entry_attribute(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Die other{};
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, name, &attribute), &other) == nullptr)
    return std::nullopt;
  return other;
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
