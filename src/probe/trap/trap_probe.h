#pragma once

#include <functional>
#include <optional>
#include <unordered_set>
#include <vector>

#include "attach/traced_tasks.h"
#include "probe/probe.h"
#include "probe/trap/call_tracker.h"

namespace heapspy {

// A trap instruction on each hooked function. Nothing is mapped into the target and no system call
// is made in it, but every call stops its thread until heapspy has looked.
class TrapProbe final : public Probe {
 public:
  explicit TrapProbe(const ProbeContext& context);
  TrapProbe(const TrapProbe&) = delete;
  TrapProbe& operator=(const TrapProbe&) = delete;
  ~TrapProbe() override;

  void pump(Seconds timeout) override;
  void hold_still(const StillWork& work) override;
  Leftovers detach() override;
  void step_aside(const std::function<void()>& absence) override;
  ProbeStatistics statistics() const override;
  std::optional<Death> death() const override;

 private:
  // A thread at a trap that another still needs, and that has no way past.
  struct Held {
    StoppedThread thread;
    Address trap;
    Deadline patience;
  };

  void attach();
  void handle(StoppedThread thread);
  bool adopt(const StoppedThread& thread);
  void go_on(StoppedThread thread);
  void retry_held();
  bool stop_tasks(Seconds patience, const std::function<bool(Tid)>& is_wanted);
  std::optional<TargetError> await_fragile_calls();
  bool restore_in_pause();
  bool gather();
  void release_gathered();

  ProbeContext context_;
  std::optional<TrapSites> sites_;
  std::optional<CallTracker> calls_;
  std::optional<TracedTasks> tasks_;
  std::unordered_set<Tid> known_;
  std::unordered_set<Tid> vfork_children_;  // Those of them that share its memory.
  std::vector<Held> held_;
  // While this is set, threads that stop are kept stopped.
  std::optional<std::vector<StoppedThread>> gathered_;
  std::optional<ExitCall> exit_call_;
  std::optional<int> fatal_signal_;
  bool leaving_ = false;

  Leftovers leftovers_;
  ProbeStatistics statistics_;
};

}  // namespace heapspy
