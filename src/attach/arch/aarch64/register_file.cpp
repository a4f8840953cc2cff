#include "attach_arch/register_file.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "attach/system_calls.h"
#include "base_arch/signal_frame.h"

namespace heapspy {
namespace {

constexpr int no_call = -1;

// The kernel keeps a call's first argument, but tells it only at a stop before the call. It goes by
// the stop's siginfo, so that is relabelled for a moment. This needs Linux 5.3.
std::optional<std::uint64_t> kept_first_argument(Tid tid) {
  siginfo_t cause{};
  if (trace_request(PTRACE_GETSIGINFO, tid, 0L, &cause) != 0) return std::nullopt;
  siginfo_t before_call = cause;
  before_call.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
  __ptrace_syscall_info call{};
  trace_request(PTRACE_SETSIGINFO, tid, 0L, &before_call);
  trace_request(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
  trace_request(PTRACE_SETSIGINFO, tid, 0L, &cause);
  if (call.op != PTRACE_SYSCALL_INFO_SECCOMP) return std::nullopt;
  return call.seccomp.args[0];
}

}  // namespace

bool RegisterFile::load(Tid tid) {
  return read_register_set(tid, NT_PRSTATUS, regs) &&
         read_register_set(tid, NT_ARM_TLS, thread_pointer_);
}

bool RegisterFile::store(Tid tid) const {
  return (!cancels_call || write_register_set(tid, NT_ARM_SYSTEM_CALL, no_call)) &&
         write_register_set(tid, NT_PRSTATUS, regs);
}

void RegisterFile::set_pc(Address pc) {
  // After an indirect branch, BTI would want a landing pad at the new place.
  constexpr std::uint64_t branch_type = 3 << 10;
  regs.pstate &= ~branch_type;
  regs.pc = pc.value();
}

Registers RegisterFile::general() const {
  Registers registers;
  std::ranges::copy(regs.regs, registers.values.begin());
  registers.values[Registers::stack_pointer] = regs.sp;
  registers.values[Registers::program_counter] = regs.pc;
  return registers;
}

// Its frame is then still there, below the stack pointer, unless it had a stack of its own.
bool RegisterFile::has_just_left_handler(Tid tid) const {
  const Address frame = (sp() - 2 * word_size).align_down(16) - sizeof(SignalFrame);
  const Registers now = general();
  return std::ranges::all_of(
      std::array{Registers::result, Registers::stack_pointer, Registers::program_counter},
      [&](Registers::Number number) {
        return peek(tid, frame + SignalFrame::offset_of(number)) == now.values.at(number);
      });
}

// After a handler, what the kernel has belongs to sigreturn.
std::optional<std::uint64_t> RegisterFile::last_first_argument(Tid tid) const {
  int known_call = no_call;
  if (!read_register_set(tid, NT_ARM_SYSTEM_CALL, known_call)) return std::nullopt;
  if (known_call == no_call && has_just_left_handler(tid)) return std::nullopt;
  return kept_first_argument(tid);
}

// But for those that fail after any wake-up, only a call on a socket with a timeout does.
bool RegisterFile::could_have_failed_with(Tid tid, std::uint64_t argument) const {
  const long call = number_register();
  const bool is_epoll = call == SYS_epoll_pwait || call == SYS_epoll_pwait2;
  if (!is_epoll && fails_after_any_wake_up(call)) return true;
  std::array<char, 64> path{};
  std::array<char, 32> file{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/{}/fd/{}", raw(tid),
                   static_cast<int>(argument));
  return readlink(path.data(), file.data(), file.size() - 1) > 0 &&
         std::string_view(file.data()).starts_with(is_epoll ? "anon_inode:[eventpoll]" : "socket:");
}

void RegisterFile::set_call(const SystemCall& call, Address sp) {
  std::ranges::copy(call.arguments, std::begin(regs.regs));
  regs.regs[Registers::x8] = call.number;
  regs.sp = sp.value();
}

void RegisterFile::replace_call(Tid tid, long call) {
  user_regs_struct now{};
  if (!read_register_set(tid, NT_PRSTATUS, now)) return;
  now.regs[Registers::x8] = call;
  write_register_set(tid, NT_PRSTATUS, now);
  write_register_set(tid, NT_ARM_SYSTEM_CALL, static_cast<int>(call));
}

std::optional<Address> interrupted_sp(std::span<const std::uint64_t> words) {
  // The vector registers come first in its extensible part, under this tag and size.
  constexpr std::uint64_t vector_header = sizeof(fpsimd_context) << 32 | FPSIMD_MAGIC;
  constexpr std::size_t header = offsetof(SignalFrame, context.uc_mcontext.__reserved) / word_size;
  if (words.size() <= header || words[header] != vector_header) return std::nullopt;
  return Address(words[SignalFrame::offset_of(Registers::stack_pointer) / word_size]);
}

}  // namespace heapspy
