#pragma once

#include <span>
#include <vector>

#include "probe/hook.h"
#include "probe/jump/stub_pieces.h"
#include "probe/stub/layout.h"
#include "probe_arch/displaced_code.h"
#include "target/target.h"

namespace heapspy {

// Everything that is to be put into the target, worked out before it is paused.
struct StubPlan {
  struct Island {
    Address address;
    Bytes image;
  };
  struct Patch {
    Bytes original;
    Bytes jump;
    DisplacedCode prologue;  // Its original range starts where the jump goes.
  };

  Address region;
  std::vector<Island> islands;
  std::vector<Patch> patches;
  std::vector<stub::Swaps::Swap> swaps;
  std::size_t first_hook = 0;
  bool replaces_leftovers = false;

  std::size_t hook_count() const { return patches.size() + swaps.size(); }
};

// Reuses `leftovers` if they hold the very same code, which a thread may still be running.
StubPlan plan_stub(Target& target, std::span<const Hook> hooks,
                   std::span<const StubPiece> leftovers);

// More islands for a region that is in use. `first_hook` is how many hooks it serves already.
// Either none of the hooks has a swap, or all have, in one module.
StubPlan plan_extension(Target& target, std::span<const Hook> hooks, Address region,
                        std::size_t first_hook);

}  // namespace heapspy
