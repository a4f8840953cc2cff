#pragma once

// What the stub needs of the kernel, with no C library.

#include <asm/unistd.h>
#include <linux/futex.h>

#include <cerrno>
#include <optional>

#include "probe/stub/layout.h"
#include "probe_arch/primitives.h"

namespace heapspy::stub {

inline std::uint64_t as_argument(const void* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

template <typename Word>
const Word& target_memory(std::uint64_t address) {
  return *reinterpret_cast<const Word*>(address);
}

// Every system call of the stub goes through here. False if it may not make any.
template <typename Action>
bool enter_kernel(Confinement& confinement, const Action& action) {
  if (!may_call_kernel(confinement)) return false;
  // A thread that is about to add a filter waits for this count, so look again once it is up.
  add(confinement.calls_under_way, 1);
  const bool is_allowed = may_call_kernel(confinement);
  if (is_allowed) action();
  add(confinement.calls_under_way, -1);
  return is_allowed;
}

inline bool can_copy_carefully(const Shared& shared) {
  return may_call_kernel(shared.confinement) && load(shared.settings.own_pid) != 0;
}

// Reads the process's own memory with no risk of a fault. Returns how many bytes were readable, or
// nothing if the kernel could not be asked.
inline std::optional<std::size_t> copy_carefully(Shared& shared, void* to, std::uint64_t from,
                                                 std::size_t size) {
  const std::array<std::uint64_t, 2> local = {as_argument(to), size};
  const std::array<std::uint64_t, 2> remote = {from, size};
  long result = -ENOSYS;
  enter_kernel(shared.confinement, [&] {
    const std::uint32_t own_pid = load(shared.settings.own_pid);
    if (own_pid == 0) return;
    result = system_call(__NR_process_vm_readv,
                         {own_pid, as_argument(&local), 1, as_argument(&remote), 1, 0});
  });
  if (result >= 0 || result == -EFAULT) return result >= 0 ? result : 0;
  return std::nullopt;
}

// For less than a second. Returns early if the word is not `expected`, or a signal is caught.
inline void sleep_on(std::uint32_t& word, std::uint32_t expected, std::uint64_t microseconds) {
  const std::array<std::uint64_t, 2> timeout = {0, microseconds * 1000};
  system_call(__NR_futex, {as_argument(&word), FUTEX_WAIT, expected, as_argument(&timeout)});
}

// Returns how many were woken.
inline long wake(std::uint32_t& word, std::uint32_t count = INT32_MAX) {
  return system_call(__NR_futex, {as_argument(&word), FUTEX_WAKE, count});
}

}  // namespace heapspy::stub
