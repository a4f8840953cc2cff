#include "attach_arch/register_file.h"

#include <sys/syscall.h>

#include <algorithm>

#include "attach/arch/arm_family/task_file.h"

namespace heapspy {

// The kernel knows the thread pointer even on ARMv5, which has no register for it.
bool RegisterFile::load(Tid tid) {
  return read_register_set(tid, NT_PRSTATUS, regs_) &&
         trace_request(PTRACE_GET_THREAD_AREA, tid, 0L, &thread_pointer_) == 0;
}

void RegisterFile::set_pc(Address pc) {
  regs_.general[Registers::program_counter] =
      static_cast<std::uint32_t>(instruction_at(pc).value());
  regs_.status = (regs_.status & ~thumb_state) | (pc != instruction_at(pc) ? thumb_state : 0);
}

Registers RegisterFile::general() const {
  Registers registers;
  std::ranges::copy(regs_.general, registers.values.begin());
  return registers;
}

std::optional<std::uint64_t> RegisterFile::last_first_argument(Tid tid) const {
  // An interrupt leaves -1: the thread was out of the call already.
  const std::uint64_t last_call = TaskFile(tid, "syscall").number_after("", 10);
  if (regs_.first_argument == -1 || last_call == SYS_sigreturn || last_call == SYS_rt_sigreturn)
    return std::nullopt;
  return static_cast<std::uint32_t>(regs_.first_argument);
}

void RegisterFile::set_call(const SystemCall& call, Address sp) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index)
    regs_.general.at(index) = static_cast<std::uint32_t>(call.arguments.at(index));
  regs_.general[Registers::r7] = call.number;
  regs_.general[Registers::stack_pointer] = static_cast<std::uint32_t>(sp.value());
}

void RegisterFile::replace_call(Tid tid, long call) {
  trace_request(PTRACE_SET_SYSCALL, tid, 0L, call);
}

}  // namespace heapspy
