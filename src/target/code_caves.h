#pragma once

#include <vector>

#include "target/loaded_modules.h"

namespace heapspy {

// Executable bytes that nothing uses: from the end of a module's code to the end of that page.
struct CodeCave {
  AddressRange range;
  const Module* module = nullptr;

  // What the cave held when the module was loaded.
  Bytes original_bytes(std::size_t count) const;
};

// Those of modules that are never unloaded come first.
std::vector<CodeCave> find_code_caves(const LoadedModules& modules);
// The ends of the larger caves, which those above leave out. Each has room for one finisher.
std::vector<CodeCave> find_finisher_places(const LoadedModules& modules);

}  // namespace heapspy
