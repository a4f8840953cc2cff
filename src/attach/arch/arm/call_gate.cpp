// Only jump breakpoints need a gate, and 32-bit ARM has none. So no thread is ever borrowed.

#include "attach/call_gate.h"

#include <stdexcept>

namespace heapspy {

bool CallGate::suits(Address /*place*/, const MachineState& /*original*/,
                     const MemoryReader& /*memory*/) {
  return false;
}

CallGate::CallGate(Address /*place*/, const MachineState& /*original*/,
                   std::uint64_t /*signal_mask*/) {
  throw std::logic_error("no place suits a call gate");
}

MachineState CallGate::leaving() const {
  return original_;
}

MachineState CallGate::calling(long /*call*/, const CallArguments& /*arguments*/,
                               int /*descriptor*/) const {
  return original_;
}

}  // namespace heapspy
