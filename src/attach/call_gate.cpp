#include "attach/call_gate.h"

namespace heapspy {

MachineState CallGate::opening(long call, const CallArguments& arguments) const {
  MachineState state = calling(call, arguments, -1);
  state.set_pc(open_entry_);
  return state;
}

}  // namespace heapspy
