#include "scan/block_types.h"

#include <algorithm>
#include <string>

namespace heapspy {

bool BlockTypes::is_constant(Address address) const {
  const Mapping* const mapping = find_mapping(image_.map, address);
  // A static program's vtables need not be in a part that is made read-only.
  return mapping != nullptr && mapping->readable && !mapping->shared && mapping->inode != 0;
}

const BlockType& BlockTypes::of_first_word(Address word) {
  static const BlockType none;
  constexpr std::size_t most_known = 1 << 16;
  if (word.value() % word_size != 0 || !is_constant(word)) return none;
  if (const auto found = known_.find(word); found != known_.end()) return found->second;
  return known_.size() < most_known ? known_[word] = examine(word) : none;
}

const BlockType& BlockTypes::of_block(BlockIndex::Cell cell, Address start) {
  if (python_ != nullptr && (*python_)[cell]) {
    const python::Class& found = python_->class_of((*python_)[cell]);
    BlockType& type = classes_[found.address];
    if (!type.vtable) type = {.vtable = found.address, .name = found.name};
    return type;
  }
  const bool is_read = image_.occupied.contains(start) && window_.try_view(start, word_size);
  return of_first_word(Address(is_read ? window_.word(start) : 0));
}

// In the Itanium ABI, the words before the functions are the object's offset and its type_info,
// which holds a pointer to its name.
BlockType BlockTypes::examine(Address vtable) const {
  struct Words {
    MachineWord offset;
    MachineWord type_info;
    MachineWord first_function;
  };
  const MemoryReader& memory = image_;
  const auto words = memory.read<Words>(vtable - 2 * word_size);
  const Mapping* const code =
      words ? find_mapping(image_.map, Address(words->first_function)) : nullptr;
  if (code == nullptr || !code->executable || words->offset != 0) return {};
  const Address type_info(words->type_info);
  if (!type_info) return {vtable, ""};
  const Address name = memory.read_pointer(type_info + word_size);
  if (!is_constant(type_info) || !is_constant(name)) return {};
  constexpr std::size_t longest = 1024;
  const Bytes text = memory.read_bytes(name, longest);
  std::string mangled(text.begin(), std::ranges::find(text, 0));
  if (mangled.starts_with('*')) mangled.erase(0, 1);  // GCC's mark of a local type.
  return {vtable, mangled};
}

}  // namespace heapspy
