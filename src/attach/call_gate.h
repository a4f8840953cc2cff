#pragma once

#include <array>
#include <cstdint>

#include "attach_arch/machine_state.h"
#include "base/memory_reader.h"

namespace heapspy {

// Code through which a borrowed thread makes one system call. heapspy stops the thread right after
// the call. If heapspy has died, the thread runs on into a tail that closes the one descriptor it
// may hold, restores its signal mask and registers, and goes back to what it was doing.
// It touches no flags, vector registers or stack.
class CallGate {
 public:
  static constexpr std::size_t size = call_gate_size;
  // The gate starts with this, which is also a name for system calls that need one.
  static constexpr std::array<std::uint8_t, 8> signature = {'h', 'e', 'a', 'p', 's', 'p', 'y', 0};

  // False if a gate there could not put this thread back as it was.
  static bool suits(Address place, const MachineState& original, const MemoryReader& memory);

  CallGate(Address place, const MachineState& original, std::uint64_t signal_mask);

  const Bytes& code() const { return code_; }

  // The state in which to start the thread. The tail closes `descriptor`; `opening` has it close
  // the call's result instead.
  MachineState calling(long call, const CallArguments& arguments, int descriptor) const;
  MachineState opening(long call, const CallArguments& arguments) const;
  MachineState leaving() const;
  // The state to give it at the end.
  const MachineState& original() const { return original_; }

 private:
  MachineState original_;
  Address open_entry_;
  Address call_entry_;
  Address tail_;
  Bytes code_;
};

}  // namespace heapspy
