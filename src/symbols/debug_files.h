#pragma once

#include <memory>
#include <string>
#include <vector>

#include "symbols/module.h"

namespace heapspy {

// Finds the separate file that holds a module's symbols and DWARF.
class DebugFiles {
 public:
  // Null if there is none with the module's build id.
  std::shared_ptr<ElfImage> find(const Module& module) const;
};

}  // namespace heapspy
