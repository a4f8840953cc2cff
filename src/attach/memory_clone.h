#pragma once

#include <sched.h>

#include "base/ids.h"

namespace heapspy {

// A child of the target that exists only to keep its memory as it was at one moment. It runs none
// of the target's code: it stays in a ptrace stop, and exits as soon as it is let go, as it is if
// heapspy dies. Only the target can then collect it.
class MemoryClone {
 public:
  // With no exit signal, a plain wait does not see it. Sharing the descriptors means that it keeps
  // none open that the target closes.
  static constexpr std::uint64_t flags = CLONE_FILES;

  explicit MemoryClone(Pid pid) : pid_(pid) {}
  MemoryClone(const MemoryClone&) = delete;
  MemoryClone& operator=(const MemoryClone&) = delete;
  ~MemoryClone();

  Pid pid() const { return pid_; }

  // Names it "heapspy", and makes it the first to be killed if memory runs out.
  void label() const;

 private:
  Pid pid_;
};

}  // namespace heapspy
