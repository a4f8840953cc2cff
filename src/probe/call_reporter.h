#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <optional>

#include "probe/probe.h"

namespace heapspy {

struct Callers {
  const Backtrace* trace = nullptr;
  const Backtrace* native = nullptr;  // The same, without the frames of any script.
  RuntimeReading reading;
  std::optional<StackId> known;  // In place of the trace, for a stack that has been reported.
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
  const Callers& native_callers(const Backtrace& trace) { return callers_ = {&trace, &trace}; }
  const Callers& callers_of_sample(const Hook& hook, SampledCall call, const Backtrace& trace);

  const Callers& known_callers(StackId stack) { return callers_ = {.known = stack}; }
  // The first few, of a free's stack that has been reported.
  std::span<const Address> callers_of_free(StackId stack) const;

  // Each returns the stack, if its event has one.
  // A null block is a failure. An allocator's own calls make no event.
  std::optional<StackId> allocated(const Call& call, Address block, std::uint64_t size,
                                   double probability);
  std::optional<StackId> released(const Call& call, Signature::Release release);
  // The same for a free whose callers were not looked at, as nearly all are.
  void freed(const Hook& hook, Seconds time, Signature::Release release);
  // `event` has what only the breakpoint knows: a GObject's count is that before the call.
  std::optional<StackId> referenced(const Call& call, ReferenceChanged event);

  void on_thread_exit(std::uint64_t thread) { last_frees_.erase(thread); }

 private:
  struct LastFree {
    const Hook* hook = nullptr;
    Address address;
    Address caller;
  };

  StackId stack_of(const Call& call);

  const ProbeContext& context_;
  Callers callers_;
  Backtrace mixed_;
  absl::flat_hash_map<std::uint64_t, LastFree> last_frees_;
  absl::flat_hash_map<StackId, absl::InlinedVector<Address, ExaminedBlock::most_callers>>
      callers_of_frees_;
};

}  // namespace heapspy
