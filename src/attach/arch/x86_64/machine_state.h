#pragma once

#include <elf.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "attach/system_calls.h"
#include "attach/trace_request.h"
#include "base/memory_reader.h"
#include "base_arch/registers.h"

namespace heapspy {

inline constexpr std::string_view architecture_name = "x86-64";
inline constexpr int native_machine = EM_X86_64;
inline constexpr int native_elf_class = ELFCLASS64;

// Bytes below the stack pointer that a function may use.
inline constexpr std::uint64_t red_zone = 128;
inline constexpr std::size_t call_gate_size = 368;
inline constexpr int vector_register_set = NT_X86_XSTATE;
// A register set that a system call does not preserve.
inline constexpr std::optional<int> set_lost_in_calls;
inline constexpr int trap_signal_code = SI_KERNEL;
// Code that is being run changes all at once only if this many aligned bytes are written.
inline constexpr std::size_t code_store_size = 1;

// A stopped thread's registers, as ptrace gives them.
struct MachineState {
  user_regs_struct regs{};

  bool load(Tid tid, StopKind /*kind*/) { return read_register_set(tid, NT_PRSTATUS, regs); }
  bool store(Tid tid) const { return write_register_set(tid, NT_PRSTATUS, regs); }

  Address pc() const { return Address(regs.rip); }
  Address sp() const { return Address(regs.rsp); }
  Address thread_pointer() const { return Address(regs.fs_base); }
  // Just after an exec there is none yet.
  bool has_thread_pointer(const MemoryReader& memory) const {
    return memory.read<Address>(thread_pointer()) == thread_pointer();
  }
  void set_pc(Address pc) { regs.rip = pc.value(); }
  Registers general() const;
  std::uint64_t flags() const { return regs.eflags; }
  void set_flags(std::uint64_t flags) { regs.eflags = flags; }

  // The trap instruction that the thread has just run, if it stopped for one.
  Address trap_address() const { return pc() - 1; }

  bool in_system_call() const { return static_cast<long>(regs.orig_rax) >= 0; }
  long call_number() const { return static_cast<long>(regs.orig_rax); }
  long call_result() const { return static_cast<long>(regs.rax); }
  CallArguments call_arguments() const {
    return {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9};
  }
  // Where the call returns to.
  Address call_end() const { return pc(); }
  // The call that has just returned, with all its arguments. A thread can stop again when the
  // kernel has set it back to restart its call, and the call's number then looks like a result. But
  // rcx still says where the call returns to.
  std::optional<SystemCall> ended_call(Tid /*tid*/) const {
    if (regs.rcx != regs.rip) return std::nullopt;
    return SystemCall{call_number(), call_arguments()};
  }
  Restart restart() const;
  bool may_need_restart_syscall() const {
    return restart() == Restart::continuation && call_number() != SYS_restart_syscall;
  }
  // False if it is in a system call that no allocator makes.
  bool may_be_allocating() const {
    return !in_system_call() || is_made_by_allocators(call_number());
  }

  // epoll_wait and a few other calls return EINTR after any ptrace stop. This has the kernel
  // restart such a call instead, unless a handler runs. False if there is no such call.
  bool hide_interruption(Tid tid, int signal);
  // As if the thread had been woken in this call: it is made again, unless a handler runs.
  void enter_call(const SystemCall& call, Address end, Address sp);
  void end_call(long result) { regs.rax = static_cast<std::uint64_t>(result); }

  // These two are for kernels that settle a restart before the stop. This one does it afterwards.
  static bool reveal_interruption(Tid /*tid*/, int /*signal*/) { return false; }
  static bool may_hide_continuation() { return false; }
};

// If `words` start with a signal frame, the stack pointer that the signal interrupted.
std::optional<Address> interrupted_sp(std::span<const std::uint64_t> words);

}  // namespace heapspy
