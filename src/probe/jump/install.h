#pragma once

#include <memory>
#include <vector>

#include "probe/jump/shared_region.h"
#include "probe/jump/stub_plan.h"

namespace heapspy {

struct InstalledStub {
  Address address;  // Of the region, in the target.
  std::vector<Address> islands;
  std::size_t hook_count = 0;
  std::unique_ptr<SharedRegion> region;
  Address main_thread_pointer;
  bool may_wait = false;
  bool may_copy_stacks = false;

  bool is_in_island(Address code) const;
};

// The target has changed a pointer since its hook was made.
struct PointersChanged {};

// Maps the stub, or more islands if it is there already, and patches the hooked functions. A new
// stub is not armed yet. The target is valid after every step; if this throws, remove_stub takes
// out whatever went in.
void install_hooks(Target& target, std::span<const Hook> hooks, InstalledStub& stub);

}  // namespace heapspy
