#include "attach_arch/machine_state.h"

#include <sys/syscall.h>

#include <cerrno>

#include "attach/arch/arm_family/task_file.h"

namespace heapspy {
namespace {

bool will_run_handler(Tid tid, int signal) {
  const TaskFile status(tid, "status");
  const bool is_leader = status.number_after("\nTgid:\t", 10) == static_cast<unsigned>(raw(tid));
  // A signal for the whole process goes to its leader, if that will have it.
  const std::uint64_t pending = status.number_after("\nSigPnd:\t", 16) |
                                (is_leader ? status.number_after("\nShdPnd:\t", 16) : 0) |
                                (signal != 0 ? 1ULL << (signal - 1) : 0);
  return (pending & status.number_after("\nSigCgt:\t", 16) &
          ~status.number_after("\nSigBlk:\t", 16)) != 0;
}

}  // namespace

bool MachineState::load(Tid tid, StopKind kind) {
  if (!RegisterFile::load(tid)) return false;
  const auto has_call_at = [&](Address place) {
    return is_call_instruction(peek(tid, instruction_at(place)).value_or(0));
  };
  call_ = kind == StopKind::breakpoint        ? Call::none
          : kind == StopKind::system_call     ? Call::traced
          : has_call_at(pc())                 ? Call::ahead
          : has_call_at(pc() - call_length()) ? Call::behind
                                              : Call::none;
  return true;
}

Restart MachineState::restart() const {
  if (call_ != Call::ahead) return Restart::none;
  return fails_after_any_handler(call_number()) ? Restart::same_call_unless_handled
                                                : Restart::same_call;
}

bool MachineState::may_hide_continuation() const {
  const long call = call_number();
  const bool has_timeout = general().values[Registers::arguments[3]] != 0;
  return call_ == Call::ahead && (call == SYS_nanosleep || call == SYS_clock_nanosleep ||
                                  (call == SYS_futex && has_timeout));
}

bool MachineState::hide_interruption(Tid tid, int signal) {
  // close has released its descriptor even when it returns EINTR.
  if (call_ < Call::behind || call_result() != -EINTR || call_number() == SYS_close) return false;
  if (signal != 0 && will_run_handler(tid, signal)) return false;
  // The result has replaced it.
  const std::optional<long> first_argument = recover_first_argument(tid);
  if (!first_argument) return false;
  if (call_ == Call::traced) {
    set_call_result(-erestartnohand);  // At this stop the kernel has yet to look.
    return true;
  }
  set_call_result(*first_argument);
  set_pc(pc() - call_length());
  call_ = Call::ahead;
  return restarts_by_hand_ = true;
}

bool MachineState::reveal_interruption(Tid tid, int signal) {
  if (!restarts_by_hand_ || !will_run_handler(tid, signal)) return false;
  set_call_result(-EINTR);
  set_pc(pc() + call_length());
  return true;
}

}  // namespace heapspy
