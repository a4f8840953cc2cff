#pragma once

#include <memory>

#include "base/ids.h"
#include "unwind/backtrace.h"

struct unw_addr_space;

namespace heapspy {

// libunwind-ptrace as it comes: it reads the thread's registers, its memory and the unwind tables
// by itself, and caches nothing. It shares no code with Unwinder, so each is a check on the other.
class PtraceUnwinder {
 public:
  // Throws a UsageError if this build lacks the library.
  PtraceUnwinder();

  // Where the thread is stopped, with respect to the function whose callers are wanted.
  enum class Place : std::uint8_t { entry, return_address };

  // For a thread in a ptrace stop. The result is valid until the next call.
  const Backtrace& callers(Tid tid, Place place);

 private:
  std::shared_ptr<unw_addr_space> space_;
  Backtrace trace_;
};

}  // namespace heapspy
