#include "target/call_permission.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "attach/procfs.h"
#include "attach/refusal.h"

namespace heapspy {
namespace {

// Each call has the flags that it will really have, and arguments that make it harmless: either
// it succeeds, or it fails in a way that a filter's usual answers do not.
bool gives(long result, int harmless_error) {
  return result >= 0 || errno == harmless_error;
}

bool can_map(int protection, int flags) {
  return mmap(nullptr, 0, protection, flags, -1, 0) != MAP_FAILED ||
         errno == ((flags & MAP_ANONYMOUS) != 0 ? EINVAL : EBADF);
}

bool can_use_futex(int operation) {
  std::uint32_t word = 0;
  return gives(syscall(SYS_futex, &word, operation, 1, nullptr), EAGAIN);
}

constexpr std::uint64_t no_signals = 0;
constexpr timespec no_time{};
constexpr int read_write = PROT_READ | PROT_WRITE;

constexpr auto rehearsals = std::to_array<Rehearsal>({
    {"munmap", [] { return gives(syscall(SYS_munmap, 0L, 0L), EINVAL); }},
    // A gate's tail makes these three if heapspy dies.
    {"close", [] { return gives(syscall(SYS_close, -1), EBADF); }},
    {"ppoll", [] { return syscall(SYS_ppoll, 0L, 0L, &no_time, &no_signals, 8) == 0; }},
    {"rt_sigprocmask",
     [] { return syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0L, 8) == 0; }},

    {"memfd_create",
     [] { return syscall(SYS_memfd_create, "heapspy", MFD_CLOEXEC | MFD_ALLOW_SEALING) >= 0; }},
    {"mmap",
     [] {
       return can_map(read_write, MAP_SHARED | MAP_FIXED_NOREPLACE) &&
              can_map(read_write, MAP_SHARED | MAP_FIXED) &&
              can_map(read_write, MAP_PRIVATE | MAP_FIXED) &&
              can_map(read_write, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
     }},
    {"mmap of executable memory",
     [] {
       return can_map(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE) &&
              can_map(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED);
     }},
    {"madvise", [] { return syscall(SYS_madvise, 0L, 0L, MADV_WIPEONFORK) == 0; }},
    {"futex", [] { return can_use_futex(FUTEX_WAIT) && can_use_futex(FUTEX_WAKE); }},

    {"process_vm_readv", [] { return syscall(SYS_process_vm_readv, 1, 0L, 0L, 0L, 0L, 0L) == 0; }},
});
// How many of those each purpose needs.
constexpr std::array<std::size_t, 3> calls_needed = {4, 9, rehearsals.size()};

bool is_in_strict_mode(Tid tid) {
  return TaskStatus::read(tid).value_or(TaskStatus("")).number("Seccomp") == SECCOMP_MODE_STRICT;
}

}  // namespace

std::vector<std::string_view> CallPermission::calls() {
  std::vector<std::string_view> names(rehearsals.size());
  std::ranges::transform(rehearsals, names.begin(), &Rehearsal::call);
  return names;
}

void CallPermission::trust_filters() {
  for (const Tid tid : list_threads(pid_))
    trusted_count_ = std::max(trusted_count_, count_filters(tid));
}

bool CallPermission::has_filters() const {
  return std::ranges::any_of(counts_, [](const auto& entry) { return entry.second.has_value(); });
}

void CallPermission::survey() {
  is_frozen_ = read_freezer(pid_) != Freezer::thawed;
  counts_.clear();
  for (const Tid tid : list_threads(pid_)) {
    const auto count = counts_[tid] = count_filters(tid);
    if (!count || is_shared_.contains(*count)) continue;
    is_shared_[*count] = shares_our_filters(pid_, *count);
    if (is_shared_[*count] && !calls_allowed_.contains({}))
      calls_allowed_[{}] = rehearse({}, rehearsals);
  }
}

bool CallPermission::has_new_filter() const {
  const auto known = counts_.find(leader_of(pid_));
  return known != counts_.end() && count_filters(leader_of(pid_)) > known->second;
}

std::optional<TargetError> CallPermission::refusal(CallPurpose purpose,
                                                   std::span<const StoppedThread> threads,
                                                   Tid borrowed) {
  if (is_frozen_) return frozen_error(pid_);
  const std::string use_traps = "use --breakpoints trap, which makes no system call in the process";
  // A filter may have come since the survey. If it is on all threads, it is on this one.
  if (count_filters(borrowed) != counts_[borrowed]) counts_.clear();
  for (const StoppedThread& thread : threads) {
    if (purpose == CallPurpose::removing && thread.tid() != borrowed) continue;
    if (thread.dispatches_system_calls())
      return TargetError("it intercepts its own system calls (Syscall User Dispatch)", use_traps);
    const auto [count, is_new] = counts_.try_emplace(thread.tid());
    if (is_new) count->second = count_filters(thread.tid());
    if (!count->second) continue;
    if (*count->second == 0 && is_in_strict_mode(thread.tid()))
      return TargetError("it runs in seccomp's strict mode", use_traps);
    auto chain = read_filters(thread);
    const auto shared = is_shared_.find(*count->second);
    if (!chain && shared != is_shared_.end() && shared->second) chain.emplace();
    if (!chain && count->second <= trusted_count_) continue;
    if (!chain) {
      return TargetError(
          "it runs under a seccomp filter that heapspy cannot read (that takes CAP_SYS_ADMIN, "
          "with no filter on heapspy)",
          "run heapspy as root outside any container, add --trust-seccomp if the filter allows the "
          "calls that `heapspy doctor` lists, or " +
              use_traps);
    }
    const auto [allowed, is_untried] = calls_allowed_.try_emplace(std::move(*chain));
    if (is_untried) allowed->second = rehearse(allowed->first, rehearsals);
    if (!allowed->second)
      return TargetError("it runs under seccomp filters that heapspy cannot try out", use_traps);
    if (*allowed->second < calls_needed.at(raw(purpose))) {
      return TargetError(
          fmt::format("its seccomp filter forbids {}", rehearsals.at(*allowed->second).call),
          "allow the call in the filter, or " + use_traps);
    }
  }
  return std::nullopt;
}

}  // namespace heapspy
