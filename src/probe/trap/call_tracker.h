#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "attach/stopped_thread.h"
#include "probe/call_reporter.h"
#include "probe/probe.h"
#include "probe/trap/trap_sites.h"
#include "unwind/ptrace_unwinder.h"

namespace heapspy {

// Turns traps at the entries of hooked functions, and at their return addresses, into events.
// A return is matched to its call by thread and stack pointer; no return address is ever changed.
class CallTracker {
 public:
  CallTracker(const ProbeContext& context, TrapSites& sites);

  void on_trap(const StoppedThread& thread, Address address);
  void on_thread_exit(Tid tid);
  // Gives up on the calls that would return here, so that the trap can be lifted.
  void abandon_returns_to(Address address);

  // Set if the last trap was at an exit function.
  std::optional<ExitCall> take_exit_call() { return std::exchange(exit_call_, {}); }

  std::uint64_t dropped() const { return dropped_; }

 private:
  struct Call {
    const Hook* hook;
    Arguments arguments;
    Registers caller;
    Address return_address;
    bool has_returned = false;
  };
  using Calls = std::vector<Call>;

  void enter(const StoppedThread& thread, const Hook& hook, Calls& calls);
  const Hook* hook_at(Address address) const;
  void follow_loader(const StoppedThread& thread);
  const Backtrace& unwind(Tid tid, const Call& call);
  CallReporter::Call describe(Tid tid, const Call& call, bool with_stack);
  void report_reference(Tid tid, const Call& call, Address object);
  void end_resize(Tid tid, const Call& call, bool released) const;
  void finish(const StoppedThread& thread, const Call& call);
  Call read_call(const Hook& hook, const Registers& registers) const;
  bool is_still_on_stack(const Call& call, const Registers& now) const;
  bool is_sampled(std::uint64_t size);
  void pop(Calls& calls);
  void emit(const Event& event) const;

  const ProbeContext& context_;
  CallReporter reporter_{context_};
  TrapSites& sites_;
  std::uint64_t interval_;
  std::uint64_t random_;
  std::unordered_map<Tid, Calls> calls_;
  std::optional<PtraceUnwinder> ptrace_unwinder_;
  std::optional<ExitCall> exit_call_;
  std::uint64_t dropped_ = 0;
  std::uint64_t frees_ = 0;
};

}  // namespace heapspy
