#include "probe/gobject_types.h"

#include <algorithm>
#include <cctype>
#include <string_view>

namespace heapspy {
namespace {

MemoryReads reads_of(const Target& target, std::string_view function) {
  constexpr std::uint64_t longest = 256;
  MemoryReads reads;
  for (const Module* module : target.modules.loaded()) {
    if (!module->image) continue;
    module->image->for_each_symbol([&](const Symbol& symbol) {
      if (symbol.name != function) return;
      const Address entry = module->at(symbol.address);
      reads = find_memory_reads(target.process.read_bytes(entry, std::min(symbol.size, longest)),
                                entry);
    });
  }
  return reads;
}

}  // namespace

GObjectTypes::GObjectTypes(const Target& target)
    : process_(target.process),
      quark_offsets_(reads_of(target, "g_type_name").int_fields),
      quark_tables_(reads_of(target, "g_quark_to_string").pointer_variables) {}

std::string GObjectTypes::name_of_class(Address type_class) const {
  constexpr Address plain_object(20 << 2);  // A fundamental type is a small number.
  constexpr std::size_t longest = 128;
  const auto pointer_at = [this](Address address) { return process_.read_pointer(address); };
  const Address type = pointer_at(type_class);
  if (type == plain_object) return "GObject";
  for (const std::uint64_t offset : quark_offsets_) {
    const std::uint32_t quark = process_.read<std::uint32_t>(type + offset).value_or(0);
    for (const Address table : quark_tables_) {
      const Bytes text =
          process_.read_bytes(pointer_at(pointer_at(table) + quark * word_size), longest);
      const auto end = std::ranges::find_if(text, [](int letter) {
        return std::isalnum(letter) == 0 && letter != '_' && letter != '-' && letter != '+';
      });
      if (quark != 0 && end != text.end() && *end == 0 && end != text.begin())
        return {text.begin(), end};
    }
  }
  return "";
}

}  // namespace heapspy
