#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "scan/snapshot.h"

namespace heapspy {

// The C++ type of a block that starts with a pointer to a vtable.
struct BlockType {
  Address vtable;       // Null for any other block.
  std::string mangled;  // Empty without run-time type information.

  auto operator<=>(const BlockType&) const = default;
};

class BlockTypes {
 public:
  explicit BlockTypes(const Snapshot& snapshot) : snapshot_(snapshot) {}

  const BlockType& of_first_word(Address word);

 private:
  bool is_constant(Address address) const;
  BlockType examine(Address vtable) const;

  const Snapshot& snapshot_;
  absl::flat_hash_map<Address, BlockType> known_;
};

}  // namespace heapspy
