#pragma once

// A task has one tracer, and a new child gets its parent's. To pass it to another heapspy, the
// first has to detach. SIGSTOP would hold the child meanwhile, but its parent would notice, and it
// would stay stopped if heapspy were killed. So it waits in a loop in a cave, which ends by itself.

#include <array>

#include "attach/follower.h"

namespace heapspy {

// Plain data, which goes from one heapspy to the other.
struct HandOver {
  Pid pid{};
  Origin origin{};
  MachineState state;
  AddressRange loop;
  std::array<std::uint8_t, 32> covered{};
};

// Sends the child into the loop, where it goes when it is detached. Under Yama, the descendants of
// `supervisor` may then trace it. Throws a TargetError.
HandOver prepare_hand_over(StoppedThread& child, Origin origin, Pid supervisor);
// Puts the child back as it was, for the first heapspy if no other takes it.
void undo_hand_over(StoppedThread& child, const HandOver& hand_over);
// For the other heapspy, which then has the child as the first one had. Throws a TargetError.
StoppedThread take_over(const HandOver& hand_over);

}  // namespace heapspy
