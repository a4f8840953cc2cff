#include "drops/count_field.h"

#include <algorithm>

namespace heapspy {

CountField::CountField(const LoadedModules& modules, DebugFiles& debug_files, FieldName name)
    : name_(std::move(name)), types_(modules.loaded(), debug_files, {}, [](double /*share*/) {}) {
  for (const Module* const module : modules.loaded()) {
    if (module->image && !find_flaw(types_, name_).empty()) types_.open(*module);
  }
}

std::optional<CountWatch::Field> CountField::find_in(std::span<const Address> calls,
                                                     std::uint64_t block_size,
                                                     std::span<const DropEvidence::Value> values) {
  const Type* const named = types_.find(name_.type);
  const FieldName name{named != nullptr ? named->name : name_.type, name_.field};
  const Type* const allocated = find_block_type(types_, calls, block_size);
  const Type* const record = allocated != nullptr ? allocated : named;
  const auto member = record != nullptr ? find_count(*record, name) : std::nullopt;
  if (!member) return std::nullopt;
  CountWatch::Field field{member->offset, static_cast<std::uint32_t>(member->type->size)};
  // The object may follow a header, as those of Python's collector do.
  const auto counted = std::ranges::find_if(values, [&](const DropEvidence::Value& value) {
    return value.freed_value == 0U && value.offset >= field.offset &&
           (value.offset - field.offset) % 16 == 0;
  });
  if (allocated == nullptr && counted != values.end()) field.offset = counted->offset;
  return field;
}

}  // namespace heapspy
