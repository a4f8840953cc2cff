#pragma once

#include <functional>
#include <memory>

#include "symbols/module.h"

namespace heapspy {

// Null if the module has no separate file of debug information.
using DebugFileFinder = std::function<std::shared_ptr<ElfImage>(const Module&)>;

// What code lies where in the target.
class CodeMap {
 public:
  virtual ~CodeMap() = default;

  // Null if no module holds the address. A module stays valid for as long as the map does.
  virtual const Module* module_at(Address address) = 0;

  // True for any code of the target's own, in a module or from a JIT compiler.
  virtual bool is_code(Address address) = 0;

  // Changes when what was learned about an address may no longer hold.
  virtual unsigned generation() const = 0;
};

}  // namespace heapspy
