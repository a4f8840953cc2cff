#pragma once

// The stub's side of a process that restricts itself while it is watched. From the moment that it
// starts to, the stub makes no system call until heapspy has tried the new filter.

#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "probe/stub/kernel_calls.h"

namespace heapspy::stub {

enum class Restriction : std::uint8_t {
  none,
  prelude,  // PR_SET_NO_NEW_PRIVS. The filter that follows may be added by the program's own code.
  filter,
  dispatch,  // Syscall User Dispatch, which no trial can clear.
  clock,     // Reading the time-stamp counter becomes a fault, as it does in strict mode.
};

// Of a call of the C library's prctl or syscall.
inline Restriction restriction_in(const Call& call) {
  const bool is_general = call.hook.signature.kind == Signature::Kind::system_call;
  const auto argument = [&](std::size_t index) {
    return static_cast<int>(call.arguments[index + (is_general ? 1 : 0)]);
  };
  const auto number = is_general ? static_cast<int>(call.arguments[0]) : __NR_prctl;
  if (number == __NR_seccomp) {
    return argument(0) == SECCOMP_SET_MODE_FILTER                       ? Restriction::filter
           : argument(0) == SECCOMP_SET_MODE_STRICT && argument(1) == 0 ? Restriction::clock
                                                                        : Restriction::none;
  }
  if (number != __NR_prctl) return Restriction::none;
  switch (argument(0)) {
    case PR_SET_NO_NEW_PRIVS:
      return Restriction::prelude;
    case PR_SET_SECCOMP:
      return argument(1) == SECCOMP_MODE_STRICT ? Restriction::clock : Restriction::filter;
    case PR_SET_SYSCALL_USER_DISPATCH:
      return argument(1) != PR_SYS_DISPATCH_OFF ? Restriction::dispatch : Restriction::none;
    case PR_SET_TSC:
      return argument(1) != PR_TSC_ENABLE ? Restriction::clock : Restriction::none;
    default:
      return Restriction::none;
  }
}

// True if `after_restriction` is wanted.
inline bool before_restriction(Region& region, Restriction restriction) {
  Confinement& confinement = region.shared.confinement;
  if (restriction == Restriction::none || load(region.own.lacks_clock) != 0) return false;
  if (restriction == Restriction::prelude) store(confinement.awaits_filter, 1);
  add(confinement.begun, 1);
  // A filter can be put on all threads at once, and another may be about to enter the kernel.
  constexpr std::uint64_t most_microseconds = 100'000;
  const std::uint64_t deadline =
      ticks() + most_microseconds * region.shared.settings.ticks_per_microsecond;
  while (load(confinement.calls_under_way) != 0 && ticks() < deadline) continue;
  if (restriction == Restriction::clock) {
    store(region.own.armed, 0);
    store(region.own.lacks_clock, 1);
  }
  return restriction == Restriction::prelude || restriction == Restriction::filter;
}

inline void after_restriction(Region& region, Restriction restriction, bool has_failed) {
  Confinement& confinement = region.shared.confinement;
  if (restriction == Restriction::none) return;
  if ((restriction == Restriction::filter) != has_failed) store(confinement.awaits_filter, 0);
  add(confinement.ended, 1);
}

}  // namespace heapspy::stub
