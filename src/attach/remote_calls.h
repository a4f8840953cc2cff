#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "attach/call_gate.h"
#include "attach/pause.h"

namespace heapspy {

struct BorrowedThread {
  StoppedThread& thread;
  Address gate;
};

// Borrows one thread of a paused process to make system calls in it, and puts everything back when
// it ends. The target is valid after every step, so heapspy may be killed at any of them.
class RemoteCalls {
 public:
  // Each of `gates` is CallGate::size bytes of executable memory that the target does not use.
  // Empty if no thread suits any, as when each is about to take a signal; another pause may do.
  static std::optional<BorrowedThread> arrange(const Process& process,
                                               std::span<StoppedThread> threads,
                                               std::span<const Address> gates);

  RemoteCalls(const Process& process, BorrowedThread borrowed);
  RemoteCalls(const RemoteCalls&) = delete;
  RemoteCalls& operator=(const RemoteCalls&) = delete;
  ~RemoteCalls();

  // Returns the result, or minus an errno.
  long call(long number, const CallArguments& arguments);

  // Has the target make a memory file, and returns our own descriptor for it. The target's is
  // closed at the end.
  Descriptor create_memory_file();
  int memory_file_number() const { return descriptor_; }

  // How a mapping of such a file appears in the memory map.
  static constexpr std::string_view memory_file_path = "/memfd:heapspy (deleted)";

 private:
  long run(const MachineState& start);
  void advance_to_system_call();
  void restore() noexcept;

  StoppedThread& thread_;
  Address place_;
  std::uint64_t signal_mask_;
  CallGate gate_;
  Bytes covered_;
  Bytes lost_registers_;
  int descriptor_ = -1;
};

}  // namespace heapspy
