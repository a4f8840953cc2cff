#pragma once

// Hardware breakpoints and watchpoints, through perf_event_open. A hit is written to a ring and the
// thread goes on. The kernel ends each one after a set number of hits, and when heapspy dies.
// ptrace's debug registers are no alternative: a hit after the tracer's death kills the process.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attach/procfs.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/ids.h"
#include "drops/machine.h"

namespace heapspy {

struct BreakpointHit : SampledRegisters {
  Address address;  // Of the breakpoint.
  Tid thread{};
  Seconds time{};
  Bytes stack;
};

class DebugRegisters {
 public:
  // A thread has four. One is left for a debugger's own watchpoint.
  static constexpr std::size_t most_armed = 3;

  struct Request {
    Address address;
    std::uint32_t watched_bytes = 0;  // For writes. With 0, it is the code there that is watched.
    std::uint32_t most_hits = 1;      // For each thread.
    std::uint32_t stack_bytes = 0;
  };

  // Hits are timed by `clock`.
  DebugRegisters(Pid pid, const Stopwatch& clock);
  DebugRegisters(const DebugRegisters&) = delete;
  DebugRegisters& operator=(const DebugRegisters&) = delete;
  ~DebugRegisters();

  // Why they cannot be used. Empty if they can.
  const std::string& obstacle() const { return obstacle_; }
  Seconds now() const { return clock_.elapsed(); }
  Seconds cost_of_hit() const { return cost_of_hit_; }

  // Later breakpoints are on the threads that have run the most since the last choice. It disarms
  // all.
  void choose_threads();
  // Those of them that have run at all. At least 1.
  std::uint32_t busy_threads() const { return std::max(busy_threads_, 1U); }
  bool covers(Tid thread) const { return rings_.contains(thread); }
  // How many processors they have been keeping busy.
  double load() const { return load_; }
  bool covers_all() const { return covers_all_; }

  // False if a thread has no register left.
  bool arm(const Request& request);
  // When the first thread used up its hits, as far as `take_hits` has seen.
  std::optional<Seconds> spent_at(Address address) const;
  void disarm(Address address);
  void disarm_all();
  // An idle event still adds to each context switch.
  void leave_threads();

  std::vector<BreakpointHit> take_hits();
  // An estimate of what all this has cost the target's threads so far.
  Seconds cost() const { return cost_; }

 private:
  class Ring;
  struct Armed {
    std::vector<Descriptor> events;
    std::uint32_t most_hits = 0;
    std::map<Tid, std::uint32_t> hits;
    std::optional<Seconds> spent_at;
  };

  void measure_hit();
  void charge_for_switches();
  void note_obstacle(int error);

  Pid pid_;
  const Stopwatch& clock_;
  std::string obstacle_;
  Seconds cost_of_hit_{};
  Seconds cost_{};
  std::map<Tid, std::unique_ptr<Ring>> rings_;
  std::map<Tid, ThreadActivity> activity_;
  Seconds chosen_at_{};
  // Of the chosen threads together, between the last two choices.
  std::uint32_t busy_threads_ = 0;
  double load_ = 0;
  double switches_per_second_ = 0;
  Seconds charged_until_{};
  bool covers_all_ = true;
  std::map<Address, Armed> armed_;
};

}  // namespace heapspy
