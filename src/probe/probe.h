#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attach/pause.h"
#include "base/event.h"
#include "base/notice.h"
#include "probe/focus.h"
#include "probe/hook_set.h"
#include "target/target.h"
#include "unwind/stack_table.h"

namespace heapspy {

struct SamplingPolicy {
  // The mean bytes between samples, where 0 takes every block. If empty, the budget decides.
  std::optional<std::uint64_t> interval;
  double max_overhead = 0.01;
  std::uint64_t seed = 0;
  bool wants_free_stacks = false;
  bool wants_failures = false;
  bool trusts_seccomp = false;
  bool is_patient = false;           // A long wait for heapspy is better than a missed event.
  bool unwinds_with_ptrace = false;  // For trap breakpoints only.
  bool examines_every_free = false;  // For pointers to any live block. It needs an interval of 0.
};

// A thread has made one of the calls that lead to the exit. It waits while this is handled.
struct ExitCall {
  ExitStage stage = ExitStage::last;
  Address thread_pointer;
  Registers caller;
};

// Work for a moment at which every thread is stopped, and all events so far have been delivered.
struct StillWork {
  BadPlace is_bad_place;  // If it is set, threads are moved on from there first, where they can be.
  std::function<void(std::span<StoppedThread>)> run;
};

// What a probe works with. All of it outlives the probe.
struct ProbeContext {
  Target& target;
  HookSet& hooks;
  SamplingPolicy sampling;
  StackTable& stacks;
  EventSink& events;
  const Stopwatch& clock;
  std::function<void(const ExitCall&)> on_exit = [](const ExitCall&) {};
};

// What is left in the target after a detach. Empty if it was verified to be nothing.
using Leftovers = std::vector<Notice>;

// Breakpoints on the allocator, as a stream of events. The target runs with them in place from
// construction to `detach`. Destruction detaches if nothing else has.
class Probe {
 public:
  virtual ~Probe() = default;

  // Delivers what has happened, after waiting up to `timeout` for something to.
  virtual void pump(Seconds timeout) = 0;
  // Throws a TargetError if the threads cannot be stopped.
  virtual void hold_still(const StillWork& work) = 0;

  virtual Leftovers detach() = 0;

  // Runs `absence`, which may take any time, with the target waiting for nothing meanwhile.
  virtual void step_aside(const std::function<void()>& absence) = 0;

  // Blocks from these stacks survive, so they are worth more samples.
  virtual void favour(std::span<const StackId> /*stacks*/) {}
  // The process has just grown by so much, and is still growing quickly; or it has stopped. The
  // budget then goes by bytes, and not evenly to each code path.
  virtual void follow_surge(std::optional<std::uint64_t> /*bytes*/) {}
  // It no longer matters when these blocks are freed.
  virtual void forget(std::span<const Address> /*blocks*/) {}

  // Null if it cannot single out a site's blocks cheaply.
  virtual Focus* focus() { return nullptr; }

  // False if some of its gets and puts may have gone unreported.
  virtual bool still_follows(Address /*object*/) const { return true; }
  virtual bool has_followed_all() const { return true; }

  virtual ProbeStatistics statistics() const = 0;
  // Empty unless a signal has ended the process. It works after the detach too.
  virtual std::optional<Death> death() const = 0;
};

// The chance that a block is sampled, when gaps have this mean.
double sampling_probability(std::uint64_t size, std::uint64_t interval);

}  // namespace heapspy
