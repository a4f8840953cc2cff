#pragma once

#include <vector>

#include "base/memory_reader.h"

namespace heapspy {

// What some code reads, to learn the layout of a library that has no symbols for it.
struct MemoryReads {
  std::vector<Address> pointer_variables;
  std::vector<std::uint64_t> int_fields;  // By their offsets.
};

MemoryReads find_memory_reads(ByteView code, Address from);

}  // namespace heapspy
