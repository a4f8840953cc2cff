#include "attach_arch/machine_state.h"

#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

namespace heapspy {
namespace {

// The kernel's own error codes, which only a tracer ever sees.
constexpr long erestartsys = 512;
constexpr long erestartnointr = 513;
constexpr long erestartnohand = 514;
constexpr long erestart_restartblock = 516;

bool is_one_of(long call, std::initializer_list<long> calls) {
  return std::ranges::find(calls, call) != calls.end();
}

}  // namespace

Registers MachineState::general() const {
  return {{regs.rax, regs.rdx, regs.rcx, regs.rbx, regs.rsi, regs.rdi, regs.rbp, regs.rsp, regs.r8,
           regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15, regs.rip}};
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

bool MachineState::hide_interruption() {
  // close has released its descriptor even when it returns EINTR.
  if (!in_system_call() || call_result() != -EINTR || regs.orig_rax == SYS_close) return false;
  regs.rax = static_cast<std::uint64_t>(-erestartnohand);
  return true;
}

bool starts_task(long call) {
  return is_one_of(call, {SYS_vfork, SYS_clone, SYS_clone3});
}

bool is_bad_moment_to_stop(long call) {
  return starts_task(call) ||
         is_one_of(call, {SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendfile});
}

bool fails_after_any_wake_up(long call) {
  return is_one_of(call, {SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
                          SYS_semop, SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter});
}

bool MachineState::may_be_allocating() const {
  return !in_system_call() ||
         is_one_of(static_cast<long>(regs.orig_rax), {SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap,
                                                      SYS_mprotect, SYS_madvise, SYS_futex});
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
