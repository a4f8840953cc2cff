#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "probe/allocators.h"
#include "probe/hook.h"
#include "symbols/module.h"

namespace heapspy {

// What to hook, beyond the allocators that heapspy knows.
struct HookOptions {
  bool mappings = true;
  bool exits = false;
  bool spawns = false;
  bool lua = false;
  bool python = true;
  bool shows_contents = false;
  std::vector<AllocatorFunction> private_functions;
};

// An allocator that a module holds. One that does not stand in for malloc may never be called, as
// the mimalloc in CPython seldom is.
struct AllocatorCopy {
  const Allocator* allocator;
  std::optional<AddressRange> usage_variable;  // Only while it is not known to be in use.
};

// What one module offers to hook, going by its symbols alone.
struct ModuleHooks {
  struct Candidate {
    Hook hook;  // Its code is not filled in, and its patch points to its entry.
    std::uint64_t size = 0;
    bool lacks_stand_in = false;  // It can throw, and so cannot be hooked.
    bool only_passes_on = false;  // To other candidates, which will do if it cannot be hooked.
  };

  std::vector<Candidate> candidates;
  std::vector<AllocatorCopy> allocators;
  std::vector<AddressRange> allocator_internals;
};

ModuleHooks find_module_hooks(const Module& module,
                              std::span<const std::shared_ptr<ElfImage>> symbol_sources,
                              const HookOptions& options);

}  // namespace heapspy
