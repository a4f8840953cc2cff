#include "attach/remote_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/rseq.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "attach/procfs.h"
#include "attach/trace_request.h"
#include "base/error.h"
#include "base/fault_point.h"

namespace heapspy {
namespace {

// A thread that is preempted inside a restartable sequence must go on at its abort address. The
// kernel would see to that, but not once the thread has run our code in between.
MachineState leave_restartable_sequence(const Process& process, const StoppedThread& thread) {
  MachineState state = thread.state();
  // The kernel's PTRACE_GET_RSEQ_CONFIGURATION, which glibc's headers lack before 2.35.
  constexpr int get_rseq_configuration = 0x420f;
  struct {
    std::uint64_t rseq_abi_pointer;
    std::array<std::uint32_t, 4> unused;
  } area{};
  if (trace_request(get_rseq_configuration, thread.tid(), sizeof area, &area) <= 0) {
    return state;
  }
  const auto current =
      process.read<std::uint64_t>(Address(area.rseq_abi_pointer) + offsetof(struct rseq, rseq_cs));
  const auto section = process.read<rseq_cs>(Address(current.value_or(0)));
  if (section && state.pc().value() - section->start_ip < section->post_commit_offset) {
    state.set_pc(Address(section->abort_ip));
  }
  return state;
}

// Has the kernel restart the thread's call, and stops it again. Its registers then say how.
void restart_once(StoppedThread& thread) {
  std::move(thread).run_to_system_call();
  await_stop(thread);
  if (thread.kind() != StopKind::system_call) return;
  interrupt(thread.tid());
  std::move(thread).run_to_next_stop();
  await_stop(thread);
}

}  // namespace

std::optional<BorrowedThread> RemoteCalls::arrange(const Process& process,
                                                   std::span<StoppedThread> threads,
                                                   std::span<const Address> gates) {
  // If heapspy dies, a thread that waits for signals is the hardest to put back faithfully.
  for (const bool may_wait_for_signals : {false, true}) {
    for (StoppedThread& thread : threads) {
      const bool waits = thread.state().restart() == Restart::same_call_unless_handled;
      if (waits != may_wait_for_signals || !thread.is_between_signals()) continue;
      const auto gate = std::ranges::find_if(
          gates, [&](Address place) { return CallGate::suits(place, thread.state(), process); });
      if (gate == gates.end()) continue;
      if (thread.kind() == StopKind::interrupt && thread.state().may_hide_continuation() &&
          !thread.call_starts_over())
        restart_once(thread);
      if (thread.is_between_signals()) return BorrowedThread{thread, *gate};
    }
  }
  return std::nullopt;
}

RemoteCalls::RemoteCalls(const Process& process, BorrowedThread borrowed)
    : thread_(borrowed.thread),
      place_(borrowed.gate),
      signal_mask_(thread_.signal_mask()),
      gate_(place_, leave_restartable_sequence(process, thread_), signal_mask_),
      covered_(process.read_bytes(place_, gate_.code().size())) {
  constexpr std::size_t largest_set = 16 << 10;
  if (set_lost_in_calls && !thread_.state().in_system_call())
    lost_registers_ = thread_.register_set(*set_lost_in_calls, largest_set);
  thread_.write_code(place_, gate_.code());
  try {
    fault_point("gate.written");
    // The registers go first: from here on, the gate's tail restores the mask.
    thread_.set_state(gate_.leaving());
    fault_point("gate.entered");
    thread_.set_signal_mask(~0ULL);
    fault_point("gate.masked");
  } catch (...) {
    restore();
    throw;
  }
}

RemoteCalls::~RemoteCalls() {
  restore();
}

long RemoteCalls::call(long number, const CallArguments& arguments) {
  return run(gate_.calling(number, arguments, descriptor_));
}

Descriptor RemoteCalls::create_memory_file() {
  const long result =
      run(gate_.opening(SYS_memfd_create, {place_.value(), MFD_CLOEXEC | MFD_ALLOW_SEALING}));
  if (result < 0) {
    throw TargetError(
        "the process cannot create a memory file: " + errno_text(static_cast<int>(-result)),
        "use --breakpoints trap", static_cast<int>(-result));
  }
  descriptor_ = static_cast<int>(result);
  fault_point("call.opened");
  Descriptor file =
      Descriptor::open_regular(proc_path(thread_.tid(), fmt::format("fd/{}", result)), O_RDWR);
  if (!file) {
    throw TargetError("cannot open the process's memory file: " + errno_text(errno),
                      "run heapspy as the process's user, or use --breakpoints trap", errno);
  }
  return file;
}

long RemoteCalls::run(const MachineState& start) {
  // A call that has begun is always finished, so that its result is known and can be undone.
  thread_.set_state(start);
  fault_point("call.prepared");
  advance_to_system_call();
  try {
    fault_point("call.entered");
  } catch (const TargetError&) {
    thread_.set_state(gate_.leaving());  // This cancels the call.
    advance_to_system_call();
    throw;
  }
  advance_to_system_call();
  return thread_.state().call_result();
}

void RemoteCalls::advance_to_system_call() {
  // SIGSTOP cannot be masked. It is passed on, and the thread joins the stop when it is detached.
  do {
    std::move(thread_).run_to_system_call();
    await_stop(thread_);
  } while (thread_.kind() != StopKind::system_call);
}

void RemoteCalls::restore() noexcept {
  // Whatever goes wrong in here, the thread is left on a path through the gate's tail.
  try {
    if (descriptor_ >= 0) {
      thread_.set_state(gate_.calling(SYS_close, {static_cast<std::uint64_t>(descriptor_)}, -1));
      advance_to_system_call();
      advance_to_system_call();
    }
    // The kernel restarts an interrupted call only on its way out of signal handling, so the
    // thread has to be stopped there again before its registers go back.
    thread_.set_state(gate_.leaving());
    stop_between_signals(thread_);
    if (!lost_registers_.empty()) thread_.set_register_set(*set_lost_in_calls, lost_registers_);
    thread_.set_signal_mask(signal_mask_);
    fault_point_in_cleanup("gate.unmasked");
    thread_.set_state(gate_.original());
    fault_point_in_cleanup("gate.left");
    thread_.erase_code(place_, covered_);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace heapspy
