#pragma once

#include <string>
#include <vector>

#include "probe/memory_reads.h"
#include "target/target.h"

namespace heapspy {

// Names GObject types as g_type_name would, without calling it. A class starts with its type, which
// points to a node that holds a quark, which is an index into a table of strings. The code of
// g_type_name and g_quark_to_string shows where those two are.
class GObjectTypes {
 public:
  explicit GObjectTypes(const Target& target);

  // Empty if it cannot be told.
  std::string name_of_class(Address type_class) const;

 private:
  const Process& process_;
  std::vector<std::uint64_t> quark_offsets_;
  std::vector<Address> quark_tables_;
};

}  // namespace heapspy
