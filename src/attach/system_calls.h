#pragma once

// What matters to a tracer about system calls, by their numbers.

#include <array>
#include <cstdint>

namespace heapspy {

// The kernel's own error codes, which only a tracer ever sees.
inline constexpr long erestartsys = 512;
inline constexpr long erestartnointr = 513;
inline constexpr long erestartnohand = 514;
inline constexpr long erestart_restartblock = 516;

constexpr bool is_restart_code(long result) {
  return result <= -erestartsys && result >= -erestart_restartblock;
}

// What the kernel does with an interrupted system call when its thread goes on.
enum class Restart : std::uint8_t {
  none,
  same_call,
  same_call_unless_handled,  // EINTR if a signal handler runs.
  continuation,              // restart_syscall(2), which remembers the time left.
};

using CallArguments = std::array<std::uint64_t, 6>;

struct SystemCall {
  long number = -1;
  CallArguments arguments{};
};

// Such a call may keep its thread from stopping, as vfork does.
bool starts_task(long call);
// True for a call that returns EINTR even if no signal handler runs.
bool fails_after_any_wake_up(long call);
// True for a call that returns EINTR after any handler, whatever SA_RESTART says.
bool fails_after_any_handler(long call);
bool is_made_by_allocators(long call);

}  // namespace heapspy
