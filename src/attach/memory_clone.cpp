#include "attach/memory_clone.h"

#include <fcntl.h>

#include <optional>

#include "attach/procfs.h"
#include "attach/stopped_thread.h"
#include "base/descriptor.h"

namespace heapspy {
namespace {

// Empty once it has exited.
std::optional<StoppedThread> await_stop(Pid pid) {
  for (const Deadline deadline(Seconds(30)); !deadline.passed();
       await_thread_change(Seconds(0.002))) {
    if (auto thread = StoppedThread::find(leader_of(pid))) return thread;
    if (reap_if_exited(leader_of(pid))) break;
  }
  return std::nullopt;
}

}  // namespace

void MemoryClone::label() const {
  Descriptor::open(proc_path(leader_of(pid_), "oom_score_adj"), O_WRONLY).write_all("1000");
  // Into the call that names it, and out again.
  int stops = 0;
  while (auto thread = await_stop(pid_)) {
    stops += thread->kind() == StopKind::system_call ? 1 : 0;
    if (stops == 2) {
      std::move(*thread).keep_stopped();
      return;
    }
    std::move(*thread).run_to_system_call();
  }
}

MemoryClone::~MemoryClone() {
  while (auto thread = await_stop(pid_)) {
    thread->discard_signal();
    std::move(*thread).run_to_next_stop();
  }
}

}  // namespace heapspy
