#include "attach/call_gate.h"

#include <sys/syscall.h>

namespace heapspy {

MachineState CallGate::cloning(std::uint64_t flags) const {
  MachineState state = calling(SYS_clone, {flags}, -1);
  state.set_pc(clone_entry_);
  return state;
}

MachineState CallGate::opening(long call, const CallArguments& arguments) const {
  MachineState state = calling(call, arguments, -1);
  state.set_pc(open_entry_);
  return state;
}

}  // namespace heapspy
