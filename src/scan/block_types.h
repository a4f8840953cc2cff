#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/scan_result.h"
#include "scan/process_image.h"

namespace heapspy {

class BlockTypes {
 public:
  explicit BlockTypes(const ProcessImage& image) : image_(image) {}

  const BlockType& of_first_word(Address word);
  // A block that has never been written to is not read.
  const BlockType& of_block(Address start) {
    return of_first_word(image_.occupied.contains(start) ? image_.read_pointer(start) : Address());
  }

 private:
  bool is_constant(Address address) const;
  BlockType examine(Address vtable) const;

  const ProcessImage& image_;
  absl::flat_hash_map<Address, BlockType> known_;
};

}  // namespace heapspy
