#pragma once

#include <memory>
#include <vector>

#include "attach_arch/machine_state.h"
#include "probe/jump/shared_region.h"
#include "probe/jump/stub_plan.h"

namespace heapspy {

struct InstalledStub {
  struct Thread {
    Tid tid;
    MachineState state;
  };

  StubPlan plan;
  std::unique_ptr<SharedRegion> region;
  std::vector<Thread> threads;  // As they were at that moment.
};

// Throws what install_stub would refuse for, as far as that can be known without trying.
void check_stub_fits(Target& target, std::span<const Hook> hooks);

// Maps the stub and patches the hooked functions. The stub is not armed yet. The target is valid
// after every step; if this throws, remove_stub takes out whatever went in.
InstalledStub install_stub(Target& target, std::span<const Hook> hooks);

}  // namespace heapspy
