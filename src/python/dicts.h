#pragma once

#include <optional>
#include <string>
#include <vector>

#include "python/object_layout.h"
#include "python/strings.h"

namespace heapspy::python {

// The entries of a dict, in the order in which they were added. One that was deleted has no key.
struct DictTable {
  Address first_key;  // Its value is in the next word, unless the dict has separate values.
  std::uint64_t count = 0;
  std::uint64_t stride = 0;
};

struct NamedValue {
  std::string name;
  Address value;
};

class Dicts {
 public:
  Dicts(const Interpreter& interpreter, const ObjectLayout& layout)
      : strings_(interpreter), layout_(layout) {}

  // From a dict's keys object. Empty if that makes no sense.
  std::optional<DictTable> table(const MemoryReader& memory, Address keys) const;
  // The items that have a str for a key. Of a huge dict, only the first.
  std::vector<NamedValue> names(const MemoryReader& memory, Address dict) const;
  // Null if it is not among those.
  Address find(const MemoryReader& memory, Address dict, std::string_view name) const;

 private:
  template <typename Visit>
  void for_each_name(const MemoryReader& memory, Address dict, const Visit& visit) const;

  Strings strings_;
  const ObjectLayout& layout_;
};

}  // namespace heapspy::python
