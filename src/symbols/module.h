#pragma once

#include <memory>
#include <string>

#include "base/address.h"
#include "base/ids.h"
#include "symbols/elf_image.h"

namespace heapspy {

// A program or library, as the target loaded it.
struct Module {
  ModuleId id = ModuleId::none;
  std::string path;                 // As the target sees it.
  AddressRange range;               // Of its code.
  std::uint64_t bias = 0;           // A run-time address, less the address in the file.
  std::shared_ptr<ElfImage> image;  // Null if the file could not be read.

  Address at(std::uint64_t file_address) const { return Address(file_address + bias); }
  AddressRange range_of(const Segment& segment) const {
    return {at(segment.address), at(segment.address + segment.memory_size)};
  }
  std::uint64_t file_address(Address address) const { return address.value() - bias; }
};

}  // namespace heapspy
