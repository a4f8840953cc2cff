#pragma once

#include <optional>
#include <unordered_map>

#include "probe/probe.h"

namespace heapspy {

struct Callers {
  const Backtrace* trace = nullptr;
  RuntimeReading reading;
};

// Makes the events for calls of hooked functions, in the same way for both kinds of breakpoint.
class CallReporter {
 public:
  explicit CallReporter(const ProbeContext& context) : context_(context) {}

  struct Call {
    const Hook& hook;
    Seconds time;
    std::uint64_t thread;
    const Callers* callers;  // Null if they were not looked at.
  };

  // Both are valid until the next call of either, or of the unwinder. The second adds the frames of
  // any runtime, and fills in the part of `call` that the hook knows.
  const Callers& native_callers(const Backtrace& trace) { return callers_ = {&trace}; }
  const Callers& callers_of_sample(const Hook& hook, SampledCall call, const Backtrace& trace);

  // A null block is a failure. Returns the stack, unless the call was an allocator's own.
  std::optional<StackId> allocated(const Call& call, Address block, std::uint64_t size,
                                   double probability);
  void released(const Call& call, Signature::Release release);
  // `event` has what only the breakpoint knows: a GObject's count is that before the call.
  void referenced(const Call& call, ReferenceChanged event);

 private:
  struct LastFree {
    const Hook* hook = nullptr;
    Address address;
    Address caller;
  };

  const ProbeContext& context_;
  Callers callers_;
  Backtrace mixed_;
  std::unordered_map<std::uint64_t, LastFree> last_frees_;
};

}  // namespace heapspy
