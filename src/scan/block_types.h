#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/scan_result.h"
#include "scan/memory_window.h"
#include "scan/python_objects.h"

namespace heapspy {

class BlockTypes {
 public:
  explicit BlockTypes(const ProcessImage& image, const PythonObjects* python = nullptr)
      : image_(image), python_(python) {}

  const BlockType& of_first_word(Address word);
  // A block that has never been written to is not read.
  const BlockType& of_block(BlockIndex::Cell cell, Address start);

 private:
  bool is_constant(Address address) const;
  BlockType examine(Address vtable) const;

  const ProcessImage& image_;
  const PythonObjects* python_;
  MemoryWindow window_{image_};
  absl::flat_hash_map<Address, BlockType> known_;
  absl::flat_hash_map<Address, BlockType> classes_;  // Python's.
};

}  // namespace heapspy
