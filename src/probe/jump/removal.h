#pragma once

#include <functional>
#include <span>

#include "probe/jump/stub_pieces.h"
#include "probe/probe.h"

namespace heapspy {

struct Removal {
  std::vector<Pid> cleaned;  // The processes in which something was found and taken out.
  Leftovers leftovers;
  bool still_patched = false;  // The process itself still jumps into a stub.
};

struct RemovalOptions {
  // The memory file of the caller's own stub. Any other that has a live owner is left alone.
  std::uint64_t own_inode = 0;
  // Called while the target runs between attempts, for threads that wait for the caller.
  std::function<void()> meanwhile = [] {};
};

// Takes out whatever any heapspy put into the process, other than traps, going only by what
// the process itself holds, and verifies the result. Does the same for the processes that have
// inherited it, even if the process has gone. Throws if a live heapspy is watching.
Removal remove_stub(Target& target, const RemovalOptions& options = {});

void refuse_if_watched(const Target& target, std::span<const StubPiece> pieces,
                       std::uint64_t own_inode = 0);

}  // namespace heapspy
