#pragma once

#include <csignal>
#include <cstdint>

#include "attach/system_calls.h"
#include "attach_arch/register_file.h"
#include "base/memory_reader.h"

namespace heapspy {

inline constexpr std::uint64_t red_zone = 0;
inline constexpr std::size_t call_gate_size = 272;
inline constexpr int trap_signal_code = TRAP_BRKPT;
// The kernel copies anything shorter byte by byte.
inline constexpr std::size_t code_store_size = 4;

// A stopped thread's registers. An ARM kernel prepares the restart of an interrupted call before
// the stop, by moving the pc back, and a tracer cannot ask it for a restart later. So whether the
// thread is in a call is told from the code, and what heapspy restarts, it restarts by hand.
class MachineState : public RegisterFile {
 public:
  bool load(Tid tid, StopKind kind);

  bool has_thread_pointer(const MemoryReader& /*memory*/) const {
    return static_cast<bool>(thread_pointer());
  }
  Address trap_address() const { return pc(); }

  bool in_system_call() const { return call_ != Call::none; }
  long call_number() const { return in_system_call() ? number_register() : -1; }
  // The first is gone once the call has returned.
  CallArguments call_arguments() const;
  // Where the call returns to.
  Address call_end() const { return call_ == Call::ahead ? pc() + call_length() : pc(); }
  // The call that has just returned, with all its arguments. Empty if they cannot be told.
  std::optional<SystemCall> ended_call(Tid tid) const;
  Restart restart() const;
  bool may_be_allocating() const {
    return !in_system_call() || is_made_by_allocators(call_number());
  }
  // True if the kernel may be about to replace the call by restart_syscall(2).
  bool may_need_restart_syscall() const;
  bool may_hide_continuation() const { return may_need_restart_syscall(); }
  // No code that heapspy puts in the thread's way changes them.
  static std::uint64_t flags() { return 0; }
  static void set_flags(std::uint64_t /*flags*/) {}

  // Has a call that is about to return EINTR start again. False if there is no such call.
  bool hide_interruption(Tid tid, int signal);
  // As if the thread had been woken in this call: it is made again, unless a handler runs.
  void enter_call(const SystemCall& call, Address end, Address sp);
  void end_call(long result);
  // The kernel will no longer turn the call into EINTR if a handler runs.
  void set_restarts_by_hand(bool by_hand) { restarts_by_hand_ = by_hand; }
  // Does that for it, if the thread is about to run a handler. False if nothing has changed.
  bool reveal_interruption(Tid tid, int signal);

 private:
  enum class Call : std::uint8_t { none, ahead, behind, traced };

  Call call_ = Call::none;
  bool restarts_by_hand_ = false;
  std::optional<std::uint64_t> first_argument_;  // Of a call that heapspy itself has ended.
};

}  // namespace heapspy
