#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "attach/memory_clone.h"
#include "attach/pause.h"
#include "attach_arch/call_gate.h"

namespace heapspy {

// Borrows one thread of a paused process to make system calls in it, and puts everything back when
// it ends. The target is valid after every step, so heapspy may be killed at any of them.
class RemoteCalls {
 public:
  // Null if every thread is about to take a signal; another pause will find one that is not.
  static StoppedThread* choose_thread(std::span<StoppedThread> threads);

  // `gate` is CallGate::size bytes of executable memory that the target does not use.
  RemoteCalls(const Process& process, StoppedThread& thread, Address gate);
  RemoteCalls(const RemoteCalls&) = delete;
  RemoteCalls& operator=(const RemoteCalls&) = delete;
  ~RemoteCalls();

  // Returns the result, or minus an errno.
  long call(long number, const CallArguments& arguments);

  // Has the target make a memory file, and returns our own descriptor for it. The target's is
  // closed at the end.
  Descriptor create_memory_file();
  int memory_file_number() const { return descriptor_; }

  // Has the target make a copy-on-write clone of itself, which starts traced and stopped. Null if
  // the kernel refuses.
  std::unique_ptr<MemoryClone> clone();

  // How a mapping of such a file appears in the memory map.
  static constexpr std::string_view memory_file_path = "/memfd:heapspy (deleted)";

 private:
  long run(const MachineState& start);
  void advance_to_system_call();
  void await_stop();
  void restore() noexcept;

  const Process& process_;
  StoppedThread& thread_;
  Address place_;
  MachineState original_;
  std::uint64_t signal_mask_;
  CallGate gate_;
  Bytes covered_;
  int descriptor_ = -1;
  std::unique_ptr<MemoryClone> clone_;
};

}  // namespace heapspy
