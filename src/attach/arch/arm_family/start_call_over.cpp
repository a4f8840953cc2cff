#include "attach/stopped_thread.h"

namespace heapspy {

// An ARM kernel has settled on restart_syscall before the stop. So the thread goes on to the entry
// of that, which comes before its seccomp filters. The program's own call takes its place, and is
// interrupted at once. At that call's exit the kernel can still be told to make it anew.
void StoppedThread::start_call_over() {
  const long call = state_.call_number();
  const auto run_to_call = [this] {
    go_on(PTRACE_SYSCALL);
    await_stop(*this);
  };
  while (kind_ != StopKind::system_call) {
    if (!is_woken_only_by_tracing()) return;
    run_to_call();
  }
  MachineState::replace_call(tid_, call);
  interrupt(tid_);
  run_to_call();
  const bool is_interrupted = state_.call_result() == -erestart_restartblock;
  if (is_interrupted) {
    state_.end_call(-erestartnohand);
    store_state();
  }
  interrupt(tid_);
  go_on(PTRACE_CONT);
  await_stop(*this);
  call_starts_over_ = is_interrupted;
}

}  // namespace heapspy
