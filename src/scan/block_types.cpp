#include "scan/block_types.h"

#include <algorithm>
#include <string>

namespace heapspy {

bool BlockTypes::is_constant(Address address) const {
  const Mapping* const mapping = find_mapping(snapshot_.map, address);
  // A static program's vtables need not be in a part that is made read-only.
  return mapping != nullptr && mapping->readable && !mapping->shared && mapping->inode != 0;
}

const BlockType& BlockTypes::of_first_word(Address word) {
  static const BlockType none;
  constexpr std::size_t most_known = 1 << 16;
  if (word.value() % 8 != 0 || !is_constant(word)) return none;
  if (const auto found = known_.find(word); found != known_.end()) return found->second;
  return known_.size() < most_known ? known_[word] = examine(word) : none;
}

// In the Itanium ABI, the words before the functions are the object's offset and its type_info,
// which holds a pointer to its name.
BlockType BlockTypes::examine(Address vtable) const {
  struct Words {
    std::uint64_t offset;
    Address type_info;
    Address first_function;
  };
  const MemoryReader& memory = *snapshot_.memory;
  const auto words = memory.read<Words>(vtable - 16);
  const Mapping* const code = words ? find_mapping(snapshot_.map, words->first_function) : nullptr;
  if (code == nullptr || !code->executable || words->offset != 0) return {};
  if (!words->type_info) return {vtable, ""};
  const Address name = memory.read<Address>(words->type_info + 8).value_or(Address());
  if (!is_constant(words->type_info) || !is_constant(name)) return {};
  constexpr std::size_t longest = 1024;
  const Bytes text = memory.read_bytes(name, longest);
  std::string mangled(text.begin(), std::ranges::find(text, 0));
  if (mangled.starts_with('*')) mangled.erase(0, 1);  // GCC's mark of a local type.
  return {vtable, mangled};
}

}  // namespace heapspy
