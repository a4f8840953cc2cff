#include "attach_arch/machine_state.h"

#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <cerrno>
#include <cstddef>
#include <tuple>

namespace heapspy {

Registers MachineState::general() const {
  return {.values = {regs.rax, regs.rdx, regs.rcx, regs.rbx, regs.rsi, regs.rdi, regs.rbp, regs.rsp,
                     regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15,
                     regs.rip}};
}

Restart MachineState::restart() const {
  if (!in_system_call()) return Restart::none;
  switch (call_result()) {
    case -erestartsys:
    case -erestartnointr:
      return Restart::same_call;
    case -erestartnohand:
      return Restart::same_call_unless_handled;
    case -erestart_restartblock:
      return Restart::continuation;
    default:
      return Restart::none;
  }
}

bool MachineState::hide_interruption(Tid /*tid*/, int /*signal*/) {
  // close has released its descriptor even when it returns EINTR.
  if (!in_system_call() || call_result() != -EINTR || regs.orig_rax == SYS_close) return false;
  regs.rax = static_cast<std::uint64_t>(-erestartnohand);
  return true;
}

void MachineState::enter_call(const SystemCall& call, Address end, Address sp) {
  regs.orig_rax = static_cast<std::uint64_t>(call.number);
  std::tie(regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9) =
      std::tuple_cat(call.arguments);
  regs.rcx = regs.rip = end.value();
  regs.rsp = sp.value();
  end_call(-erestartnohand);
}

std::optional<Address> interrupted_sp(std::span<const std::uint64_t> words) {
  constexpr std::size_t link = offsetof(ucontext_t, uc_link) / 8;
  constexpr std::size_t saved = offsetof(ucontext_t, uc_mcontext.gregs) / 8;
  constexpr std::uint64_t user_code_segment = 0x33;
  constexpr std::uint64_t all_context_flags = 7;
  if (words.size() <= saved + REG_CSGSFS || words[0] > all_context_flags || words[link] != 0 ||
      (words[saved + REG_CSGSFS] & 0xffff) != user_code_segment) {
    return std::nullopt;
  }
  return Address(words[saved + REG_RSP]);
}

}  // namespace heapspy
