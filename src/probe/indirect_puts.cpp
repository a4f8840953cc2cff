#include "probe/indirect_puts.h"

#include <algorithm>
#include <optional>

#include "symbols/dwarf_entry.h"
#include "symbols/module_names.h"

namespace heapspy {
namespace {

// Without its typedefs and qualifiers. Empty for void.
std::optional<Dwarf_Die> plain_type_of(Dwarf_Die entry) {
  auto type = entry_attribute(entry, DW_AT_type);
  for (int depth = 0; type && is_alias(tag_of(*type)) && depth < deepest_nesting; ++depth)
    type = entry_attribute(*type, DW_AT_type);
  return type;
}

// 2 for a T**.
int pointer_depth(std::optional<Dwarf_Die> type) {
  int depth = 0;
  for (; type && depth < deepest_nesting; type = plain_type_of(*type), ++depth) {
    const int tag = tag_of(*type);
    if (tag != DW_TAG_pointer_type && tag != DW_TAG_reference_type &&
        tag != DW_TAG_rvalue_reference_type)
      break;
  }
  return depth;
}

// A position counts the integer registers, and 0 is the result. Empty if that is not known.
std::optional<Dwarf_Die> type_at(Dwarf_Die function, int position) {
  if (position == 0) return plain_type_of(function);
  std::optional<Dwarf_Die> found;
  // The copy of a function that is also inlined may list its parameters in another order.
  for_each_child(
      entry_attribute(function, DW_AT_abstract_origin).value_or(function), [&](Dwarf_Die child) {
        if (position == 0 || tag_of(child) != DW_TAG_formal_parameter) return;
        const auto type = plain_type_of(child);
        if (!type || is_record(tag_of(*type))) {
          position = 0;  // A structure takes any number of registers.
        } else if (number_attribute(*type, DW_AT_encoding) != DW_ATE_float && --position == 0) {
          found = type;
        }
      });
  return found;
}

}  // namespace

void mark_indirect_puts(const Module& module, DebugFiles& debug_files,
                        std::span<ModuleHooks::Candidate> candidates) {
  using enum Signature::Kind;
  const auto is_plain = [](const Hook& hook, Signature::Kind kind) {
    return hook.signature.kind == kind && hook.signature.result == Signature::Result::block;
  };
  if (std::ranges::none_of(candidates, [&](const auto& each) { return is_plain(each.hook, put); }))
    return;
  const ModuleNames names(module, debug_files);
  if (names.debug_info() == nullptr) return;
  const auto depth_of = [&](const Hook& hook) {
    const auto function = names.debug_info()->function_at(hook.entry - module.at(0));
    return function ? pointer_depth(type_at(*function, hook.signature.pointer)) : 0;
  };
  // If the get takes a T** too, that is what stands for the object.
  int object_depth = 1;
  for (ModuleHooks::Candidate& candidate : candidates) {
    Hook& hook = candidate.hook;
    if (is_plain(hook, get)) object_depth = std::max(1, depth_of(hook));
    if (is_plain(hook, put) && depth_of(hook) == object_depth + 1)
      hook.signature.result = Signature::Result::indirect;
  }
}

}  // namespace heapspy
