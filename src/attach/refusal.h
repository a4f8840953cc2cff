#pragma once

// Says why a process cannot be traced. The kernel answers EPERM for nearly every cause.

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/ids.h"

namespace heapspy {

// What bears on the right to trace one thread.
struct AccessFacts {
  Pid pid{};
  int error = 0;  // From the call that failed.
  int tracer = 0;
  std::string tracer_name;
  std::uint64_t target_uid = 0;
  bool same_user = true;
  bool dumpable = true;
  bool memory_is_read_only = false;  // By the mode of /proc/PID/mem.
  bool target_has_more_capabilities = false;
  bool may_trace_anything = false;  // heapspy has CAP_SYS_PTRACE.
  bool is_root = false;
  bool in_container = false;
  bool ptrace_is_filtered = false;  // By a seccomp filter on heapspy.
  int yama_scope = 0;
};

TargetError explain_refusal(const AccessFacts& facts);

TargetError frozen_error(Pid pid);

// Which processes heapspy may trace here, in words. Throws if there are none.
std::string describe_right_to_trace();

// Throws unless `pid` is a live user-space process, other than heapspy, for this processor.
void refuse_if_unfit(Pid pid);

// Both throw TargetGone if the thread has exited.
TargetError refusal_with_cause(Pid pid, Tid tid, int error);
[[noreturn]] void refuse_with_cause(Pid pid, Tid tid, int error);

}  // namespace heapspy
