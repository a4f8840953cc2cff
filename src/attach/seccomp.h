#pragma once

// Seccomp filters judge the calls that heapspy has a process make, and may kill it for one.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "attach/stopped_thread.h"

namespace heapspy {

// A thread's filters, as BPF programs of one instruction a word.
using FilterChain = std::vector<std::vector<std::uint64_t>>;

// Empty for a thread that has none, or has gone. It is 0 in strict mode, and before Linux 5.9.
std::optional<std::uint64_t> count_filters(Tid tid);

// Needs CAP_SYS_ADMIN, and no filter on heapspy itself.
std::optional<FilterChain> read_filters(const StoppedThread& thread);

// Whether a thread of the process that has this many filters has the very ones that heapspy has.
bool shares_our_filters(Pid pid, std::uint64_t count);

// A system call that the process would be made to run, and a harmless way to try it.
struct Rehearsal {
  std::string_view call;
  bool (*succeeds)();
};

// Has a child of heapspy add the filters to its own, and make the calls. Returns how many succeed
// before the first that does not; nothing if none could be tried.
std::optional<std::size_t> rehearse(const FilterChain& chain, std::span<const Rehearsal> calls);

}  // namespace heapspy
