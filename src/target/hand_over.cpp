#include "target/hand_over.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "attach/procfs.h"
#include "attach/refusal.h"
#include "attach/remote_calls.h"
#include "attach/seccomp.h"
#include "attach/waiting_loop.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "target/gate_places.h"

namespace heapspy {
namespace {

// The child descends from heapspy, so with as many filters it has the same ones, and heapspy has
// made this call under them.
void allow_tracing(const Target& target, StoppedThread& child, Pid supervisor) {
  if (count_filters(child.tid()) != count_filters(Tid{getpid()})) return;
  if (const auto borrowed =
          RemoteCalls::arrange(target.process, {&child, 1}, find_gate_places(target))) {
    RemoteCalls(target.process, *borrowed)
        .call(SYS_prctl, {PR_SET_PTRACER, static_cast<std::uint64_t>(raw(supervisor))});
  }
}

}  // namespace

HandOver prepare_hand_over(StoppedThread& child, Origin origin, Pid supervisor) {
  HandOver plan{.pid = Pid{raw(child.tid())}, .origin = origin};
  stop_between_signals(child);
  const Target target(plan.pid);
  allow_tracing(target, child, supervisor);
  plan.state = child.state();
  for (const CodeCave& cave : find_code_caves(target.modules)) {
    // Gates and traps take a cave from its start.
    if (cave.range.size() < plan.covered.size()) continue;
    const Address place = cave.range.end - plan.covered.size();
    const auto loop = make_waiting_loop(place, plan.state.pc());
    const auto covered = target.process.read<decltype(plan.covered)>(place);
    if (!loop || !covered) continue;
    plan.loop = {place, cave.range.end};
    plan.covered = *covered;
    child.write_code(place, *loop);
    child.set_pc(place);
    fault_point_in_cleanup("hand-over.prepared");
    return plan;
  }
  throw TargetError("it has no spare code bytes to wait in", "");
}

void undo_hand_over(StoppedThread& child, const HandOver& hand_over) {
  child.set_state(hand_over.state);
  child.write_code(hand_over.loop.start, hand_over.covered);
}

StoppedThread take_over(const HandOver& hand_over) {
  const Tid tid = leader_of(hand_over.pid);
  const Deadline deadline(Seconds(10));
  for (int error = 0; (error = seize(tid)) != 0; nap(Seconds(20e-6))) {
    if (error != EPERM || has_exited(tid) || deadline.passed())
      refuse_with_cause(hand_over.pid, tid, error);
  }
  fault_point_in_cleanup("hand-over.seized");
  // It may be in a signal handler for a moment.
  for (const Deadline patience(Seconds(0.2)); interrupt(tid); nap(Seconds(0.001))) {
    auto child = await_stop(tid, deadline);
    if (!child) break;
    if (hand_over.loop.contains(child->state().pc())) {
      undo_hand_over(*child, hand_over);
      return std::move(*child);
    }
    if (patience.passed()) throw TargetError("it ran on before heapspy could attach", "");
    std::move(*child).resume();
  }
  throw TargetGone();
}

}  // namespace heapspy
