#include <cstring>

#include "attach_arch/machine_state.h"
#include "snapshot/core_notes.h"

namespace heapspy {

CoreThread thread_from_registers(ByteView general) {
  MachineState state;
  std::memcpy(&state.regs, general.data(), sizeof state.regs);
  return {.registers = state.general(),
          .thread_pointer = state.thread_pointer(),
          .may_be_allocating = state.may_be_allocating()};
}

}  // namespace heapspy
