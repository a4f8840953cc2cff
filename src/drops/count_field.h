#pragma once

#include <optional>
#include <span>

#include "drops/count_watch.h"
#include "types/members.h"

namespace heapspy {

// The field that --refcount TYPE.FIELD names. Making one reads all the modules' debug information.
class CountField {
 public:
  CountField(const LoadedModules& modules, DebugFiles& debug_files, FieldName name);

  const FieldName& name() const { return name_; }
  // Why nothing can have that field. Empty if something can.
  std::string flaw() { return find_flaw(types_, name_); }
  // Where it is in the blocks that these calls make. Empty if they are something else.
  std::optional<CountWatch::Field> find_in(std::span<const Address> calls, std::uint64_t block_size,
                                           std::span<const DropEvidence::Value> values);

 private:
  FieldName name_;
  ProgramTypes types_;
};

}  // namespace heapspy
