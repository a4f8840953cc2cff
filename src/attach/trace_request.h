#pragma once

// ptrace itself. All of this is safe in a signal handler.

#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <optional>

#include "base/address.h"
#include "base/ids.h"

namespace heapspy {

enum class StopKind : std::uint8_t {
  interrupt,    // We asked for it, or the thread is new.
  job_control,  // The whole process is stopped, by SIGSTOP or the like.
  signal,       // A signal is about to be delivered.
  breakpoint,   // The same, for a SIGTRAP from a trap instruction.
  system_call,
  spawn,  // It has made a thread or a process.
  exec,
};

inline bool is_trace_event(const siginfo_t& stop) {
  return stop.si_code > 0xff && (stop.si_code & 0xff) == stop.si_signo;
}

template <typename Argument, typename Data>
long trace_request(int what, Tid tid, Argument argument, Data data) {
  return ptrace(static_cast<__ptrace_request>(what), raw(tid), argument, data);
}

template <typename Plain>
bool read_register_set(Tid tid, long set, Plain& registers) {
  iovec buffer{&registers, sizeof registers};
  return trace_request(PTRACE_GETREGSET, tid, set, &buffer) == 0;
}

template <typename Plain>
bool write_register_set(Tid tid, long set, Plain registers) {
  iovec buffer{&registers, sizeof registers};
  return trace_request(PTRACE_SETREGSET, tid, set, &buffer) == 0;
}

inline std::optional<MachineWord> peek(Tid tid, Address address) {
  errno = 0;
  const long word =
      trace_request(PTRACE_PEEKDATA, tid, static_cast<MachineWord>(address.value()), 0L);
  return errno == 0 ? std::optional<MachineWord>(word) : std::nullopt;
}

inline bool poke(Tid tid, Address address, MachineWord word) {
  return trace_request(PTRACE_POKEDATA, tid, static_cast<MachineWord>(address.value()), word) == 0;
}

}  // namespace heapspy
