#pragma once

#include <optional>
#include <string>

#include "base/memory_reader.h"
#include "python/interpreter.h"

namespace heapspy::python {

// Where every object has its type, and one of variable size its length.
inline constexpr std::uint64_t type_field = 8;
inline constexpr std::uint64_t length_field = 16;

// Reads the str, bytes and tuple objects that names are made of.
class Strings {
 public:
  explicit Strings(const Interpreter& interpreter);

  // The first `longest` characters, in UTF-8. Empty unless it is a str, and of no subclass.
  std::optional<std::string> text(const MemoryReader& memory, Address object,
                                  std::size_t longest = 1024) const;
  // Both are empty unless the object is of that type, and has at most `most` items.
  Bytes bytes(const MemoryReader& memory, Address object, std::size_t most) const;
  std::vector<Address> tuple(const MemoryReader& memory, Address object, std::size_t most) const;

 private:
  int minor_;
  Address str_type_;
  Address bytes_type_;
  Address tuple_type_;
};

}  // namespace heapspy::python
