#include "attach/stopped_thread.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "attach/procfs.h"
#include "base/error.h"

namespace heapspy {
namespace {

// Without TRACESYSGOOD, heapspy's death at a system-call stop would send the target a SIGTRAP.
constexpr long basic_options = PTRACE_O_TRACESYSGOOD;
constexpr int system_call_code = SIGTRAP | 0x80;

bool is_from_trap_instruction(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && info.si_code == trap_signal_code;
}

StopKind classify(const siginfo_t& info) {
  if (!is_trace_event(info)) {
    if (info.si_signo == SIGTRAP && info.si_code == system_call_code) return StopKind::system_call;
    return is_from_trap_instruction(info) ? StopKind::breakpoint : StopKind::signal;
  }
  switch (info.si_code >> 8) {
    case PTRACE_EVENT_STOP:
      return info.si_signo == SIGTRAP ? StopKind::interrupt : StopKind::job_control;
    case PTRACE_EVENT_EXEC:
      return StopKind::exec;
    default:
      return StopKind::spawn;
  }
}

}  // namespace

std::optional<StoppedThread> StoppedThread::find(Tid tid) {
  siginfo_t cause{};
  if (trace_request(PTRACE_GETSIGINFO, tid, 0L, &cause) != 0) return std::nullopt;
  const StopKind kind = classify(cause);
  MachineState state;
  if (!state.load(tid, kind)) return std::nullopt;
  return StoppedThread(tid, kind, cause.si_signo, state);
}

StoppedThread::StoppedThread(Tid tid, StopKind kind, int signal, const MachineState& state)
    : tid_(tid), kind_(kind), state_(state) {
  if (kind_ == StopKind::signal || kind_ == StopKind::breakpoint) signal_ = signal;
  // Tracing wakes a thread even for a signal that it ignores. Only SIGSTOP has earned its EINTR.
  const bool is_our_doing =
      kind_ == StopKind::interrupt || (kind_ == StopKind::signal && signal_ != SIGSTOP);
  if (is_our_doing) hide_interruption();
}

StoppedThread::StoppedThread(StoppedThread&& other) noexcept
    : tid_(other.tid_),
      kind_(other.kind_),
      signal_(other.signal_),
      held_(std::exchange(other.held_, false)),
      call_starts_over_(other.call_starts_over_),
      state_(other.state_) {}

StoppedThread& StoppedThread::operator=(StoppedThread&& other) noexcept {
  std::swap(tid_, other.tid_);
  std::swap(kind_, other.kind_);
  std::swap(signal_, other.signal_);
  std::swap(held_, other.held_);
  std::swap(call_starts_over_, other.call_starts_over_);
  std::swap(state_, other.state_);
  return *this;
}

StoppedThread::~StoppedThread() {
  go_on(PTRACE_DETACH);
}

void StoppedThread::go_on(int request_kind) {
  if (!std::exchange(held_, false)) return;
  if (state_.reveal_interruption(tid_, signal_)) store_state();
  trace_request(request_kind, tid_, 0L, long{signal_});
}

void StoppedThread::resume() && {
  go_on(kind_ == StopKind::job_control ? PTRACE_LISTEN : PTRACE_CONT);
}

void StoppedThread::run_to_next_stop() && {
  go_on(PTRACE_CONT);
}

void StoppedThread::run_to_system_call() && {
  go_on(PTRACE_SYSCALL);
}

// A call starts again only by way of such a stop.
void StoppedThread::run_to_interrupt() && {
  if (kind_ == StopKind::system_call) hide_interruption();
  interrupt(tid_);
  go_on(PTRACE_CONT);
}

void StoppedThread::set_state(const MachineState& state) {
  state_ = state;
  if (!store_state()) throw TargetGone();
}

bool StoppedThread::set_pc(Address pc) {
  state_.set_pc(pc);
  return store_state();
}

// SIGPIPE comes from the call itself, which has then rightly ended.
bool StoppedThread::is_woken_only_by_tracing() const {
  return kind_ == StopKind::interrupt ||
         (kind_ == StopKind::signal && signal_ != SIGPIPE && ignores_signal(tid_, signal_));
}

bool StoppedThread::hide_interruption() {
  const bool was_interrupted = state_.hide_interruption(tid_, signal_) && store_state();
  call_starts_over_ |= was_interrupted;
  return was_interrupted;
}

void StoppedThread::end_call(long result) {
  state_.end_call(result);
  call_starts_over_ = false;
  store_state();
}

bool StoppedThread::is_entering_call() const {
  __ptrace_syscall_info call{};
  return trace_request(PTRACE_GET_SYSCALL_INFO, tid_, sizeof call, &call) > 0 &&
         call.op == PTRACE_SYSCALL_INFO_ENTRY;
}

bool StoppedThread::try_write_code(Address address, ByteView bytes) const {
  while (!bytes.empty()) {
    const Address last_word = (address + 1).align_up(page_size) - word_size;
    const Address start = std::min(address.align_down(code_store_size), last_word);
    const std::size_t count = std::min<std::size_t>(bytes.size(), start + word_size - address);
    std::optional<MachineWord> word = count == word_size ? 0 : peek(tid_, start);
    if (!word) return false;
    std::memcpy(reinterpret_cast<std::uint8_t*>(&*word) + (address - start), bytes.data(), count);
    if (!poke(tid_, start, *word)) return false;
    address = address + count;
    bytes = bytes.subspan(count);
  }
  return true;
}

void StoppedThread::write_code(Address address, ByteView bytes) const {
  if (try_write_code(address, bytes)) return;
  if (errno == ESRCH) throw TargetGone();
  throw TargetError(fmt::format("cannot write to the code of thread {} at {:#x}: {}", raw(tid_),
                                address.value(), errno_text(errno)),
                    "look for an SELinux or AppArmor denial in the audit log", errno);
}

void StoppedThread::erase_code(Address address, ByteView covered) const {
  write_code(address + word_size, covered.subspan(word_size));
  write_code(address, covered.first(word_size));
}

std::optional<Tid> StoppedThread::other_task() const {
  unsigned long message = 0;
  if (trace_request(PTRACE_GETEVENTMSG, tid_, 0L, &message) != 0) return std::nullopt;
  return Tid{static_cast<int>(message)};
}

Bytes StoppedThread::vector_registers() const {
  return register_set(vector_register_set, vector_register_bytes);
}

Bytes StoppedThread::register_set(int set, std::size_t largest_size) const {
  Bytes bytes(largest_size);
  iovec buffer{bytes.data(), bytes.size()};
  const bool known = trace_request(PTRACE_GETREGSET, tid_, long{set}, &buffer) == 0;
  bytes.resize(known ? buffer.iov_len : 0);
  return bytes;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the thread.
void StoppedThread::set_register_set(int set, Bytes registers) {
  iovec buffer{registers.data(), registers.size()};
  if (trace_request(PTRACE_SETREGSET, tid_, long{set}, &buffer) != 0) throw TargetGone();
}

std::uint64_t StoppedThread::signal_mask() const {
  std::uint64_t mask = 0;
  if (trace_request(PTRACE_GETSIGMASK, tid_, sizeof mask, &mask) != 0) throw TargetGone();
  return mask;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the thread.
void StoppedThread::set_signal_mask(std::uint64_t mask) {
  if (trace_request(PTRACE_SETSIGMASK, tid_, sizeof mask, &mask) != 0) throw TargetGone();
}

bool StoppedThread::has_unreported_trap() const {
  std::array<siginfo_t, 8> queued{};
  __ptrace_peeksiginfo_args window{.off = 0, .flags = 0, .nr = queued.size()};
  for (long count = 0;
       (count = trace_request(PTRACE_PEEKSIGINFO, tid_, &window, queued.data())) > 0;
       window.off += count) {
    for (const siginfo_t& info : std::span(queued).first(count)) {
      if (is_from_trap_instruction(info)) return true;
    }
  }
  return false;
}

std::vector<int> StoppedThread::shared_signals() const {
  std::array<siginfo_t, 8> queued{};
  __ptrace_peeksiginfo_args window{
      .off = 0, .flags = PTRACE_PEEKSIGINFO_SHARED, .nr = queued.size()};
  const long count = trace_request(PTRACE_PEEKSIGINFO, tid_, &window, queued.data());
  std::vector<int> signals;
  for (const siginfo_t& info : std::span(queued).first(std::max(count, 0L)))
    signals.push_back(info.si_signo);
  return signals;
}

bool StoppedThread::dispatches_system_calls() const {
  constexpr int get_dispatch_config = 0x4211;  // Since Linux 6.4.
  std::array<std::uint64_t, 4> config{};
  return trace_request(get_dispatch_config, tid_, sizeof config, config.data()) == 0 &&
         config[0] != 0;
}

void StoppedThread::trace_spawns() const {
  trace_request(PTRACE_SETOPTIONS, tid_, 0L,
                basic_options | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                    PTRACE_O_TRACEEXEC);
}

std::optional<StoppedThread> await_stop(Tid tid, const Deadline& deadline) {
  do {
    if (auto stopped = StoppedThread::find(tid)) return stopped;
    if (!await_thread_change(Seconds(0.002)) && has_exited(tid)) break;
  } while (!deadline.passed());
  return std::nullopt;
}

void await_stop(StoppedThread& thread) {
  const Tid tid = thread.tid();
  auto stopped = await_stop(tid, Deadline(Seconds(10)));
  if (!stopped && has_exited(tid)) throw TargetGone();
  if (!stopped) {
    throw TargetError(fmt::format("thread {} does not run", raw(tid)),
                      "see whether its cgroup is frozen, or gets no processor time");
  }
  thread = std::move(*stopped);
}

void stop_between_signals(StoppedThread& thread) {
  while (!thread.is_between_signals()) {
    std::move(thread).run_to_interrupt();
    await_stop(thread);
  }
}

int seize(Tid tid) {
  listen_for_thread_changes();
  return trace_request(PTRACE_SEIZE, tid, 0L, basic_options) == 0 ? 0 : errno;
}

bool interrupt(Tid tid) {
  return trace_request(PTRACE_INTERRUPT, tid, 0L, 0L) == 0;
}

}  // namespace heapspy
