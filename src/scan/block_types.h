#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/scan_result.h"
#include "scan/process_image.h"

namespace heapspy {

class BlockTypes {
 public:
  explicit BlockTypes(const ProcessImage& image) : image_(image) {}

  const BlockType& of_first_word(Address word);

 private:
  bool is_constant(Address address) const;
  BlockType examine(Address vtable) const;

  const ProcessImage& image_;
  absl::flat_hash_map<Address, BlockType> known_;
};

}  // namespace heapspy
