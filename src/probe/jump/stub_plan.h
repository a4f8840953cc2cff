#pragma once

#include <span>
#include <vector>

#include "probe/hook.h"
#include "probe/jump/stub_pieces.h"
#include "probe/target.h"
#include "probe_arch/displaced_code.h"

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
  bool replaces_leftovers = false;

  bool is_in_island(Address address) const;
};

// Reuses `leftovers` if they hold the very same code, which a thread may still be running.
StubPlan plan_stub(Target& target, std::span<const Hook> hooks,
                   std::span<const StubPiece> leftovers);

}  // namespace heapspy
