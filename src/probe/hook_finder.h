#pragma once

#include <string>
#include <vector>

#include "probe/hook.h"
#include "probe/target.h"

namespace heapspy {

struct HookSet {
  std::string allocator;
  std::vector<Hook> hooks;
  std::vector<std::string> blind_spots;
};

// Finds the allocator's functions, and checks that each can take a patch of `patch_length` bytes.
// Throws a TargetError if there is no allocator, or one of its functions cannot.
HookSet find_hooks(Target& target, std::size_t patch_length);

}  // namespace heapspy
