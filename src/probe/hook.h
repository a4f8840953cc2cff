#pragma once

#include <string>

#include "base/address.h"
#include "base/memory_reader.h"
#include "probe/stub/signature.h"

namespace heapspy {

// A function in the target that gets a breakpoint.
struct Hook {
  std::string name;
  Signature signature;
  Address entry;
  Address patch;  // Where the breakpoint goes: at the entry, or just after it.
  Bytes code;     // What was found there.
};

}  // namespace heapspy
