#pragma once

#include <optional>
#include <string>

#include "scan/process_image.h"
#include "types/type.h"

namespace heapspy {

// Where an element has its key or its value.
struct ValuePlace {
  Address address;             // Null if it has none.
  const Type* type = nullptr;  // Null for a Python object.

  AddressRange range() const { return {address, address + (type != nullptr ? type->size : 0)}; }
};

// A string as it is, a number in decimal, and a few of those together as "(a, b)". Long ones are
// cut. Empty for any other key, and for one that cannot be read.
std::optional<std::string> read_key(const ProcessImage& image, const MemoryReader& memory,
                                    ValuePlace key);

// Up to its first zero, and cut as a key is.
std::string read_c_string(const MemoryReader& memory, Address start, std::uint64_t room);

}  // namespace heapspy
