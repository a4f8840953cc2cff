#pragma once

#include <elf.h>
#include <sys/user.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/address.h"
#include "base_arch/registers.h"

namespace heapspy {

inline constexpr std::string_view architecture_name = "x86-64";
inline constexpr int native_machine = EM_X86_64;
inline constexpr int native_elf_class = ELFCLASS64;

// Bytes below the stack pointer that a function may use.
inline constexpr std::uint64_t red_zone = 128;
inline constexpr int vector_register_set = NT_X86_XSTATE;

// What the kernel does with an interrupted system call when its thread goes on.
enum class Restart : std::uint8_t {
  none,
  same_call,
  same_call_unless_handled,  // EINTR if a signal handler runs.
  continuation,              // restart_syscall(2), which remembers the time left.
};

// A stopped thread's registers, as ptrace gives them.
struct MachineState {
  user_regs_struct regs{};

  Address pc() const { return Address(regs.rip); }
  Address sp() const { return Address(regs.rsp); }
  Address thread_pointer() const { return Address(regs.fs_base); }
  void set_pc(Address pc) { regs.rip = pc.value(); }
  Registers general() const;

  // The trap instruction that the thread has just run, if it stopped for one.
  Address trap_address() const { return pc() - 1; }

  bool in_system_call() const { return static_cast<long>(regs.orig_rax) >= 0; }
  long call_number() const { return static_cast<long>(regs.orig_rax); }
  long call_result() const { return static_cast<long>(regs.rax); }
  Restart restart() const;
  // False if it is in a system call that no allocator makes.
  bool may_be_allocating() const;

  // epoll_wait and a few other calls return EINTR after any ptrace stop. This has the kernel
  // restart such a call instead, unless a handler runs. False if there is no such call.
  bool hide_interruption();
};

bool starts_task(long call);
// True for a call that a stop would cut short, or that keeps its thread from stopping.
bool is_bad_moment_to_stop(long call);
// True for a call that returns EINTR even if no signal handler runs.
bool fails_after_any_wake_up(long call);

// If `words` start with a signal frame, the stack pointer that the signal interrupted.
std::optional<Address> interrupted_sp(std::span<const std::uint64_t> words);

}  // namespace heapspy
