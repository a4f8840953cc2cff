#include "attach/call_permission.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "attach/control_groups.h"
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
    // The kernel makes this one for a timed wait, the stub's too, after any stop or freeze.
    {"restart_syscall", [] { return gives(syscall(SYS_restart_syscall), EINTR); }},

    {"process_vm_readv", [] { return syscall(SYS_process_vm_readv, 1, 0L, 0L, 0L, 0L, 0L) == 0; }},
});
// Which of those each purpose needs: from the first, up to the second.
constexpr std::array<std::pair<std::size_t, std::size_t>, 5> calls_needed = {
    {{0, 4}, {0, 9}, {8, 10}, {10, 11}, {9, 10}}};

constexpr std::string_view use_traps =
    "use --breakpoints trap, which makes no system call in the process";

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
    if (count && is_shared(*count)) outcome({}, 0);
  }
}

bool CallPermission::has_new_filter() const {
  std::optional<std::uint64_t> most;
  for (const auto& [tid, count] : counts_) most = std::max(most, count);
  return std::ranges::any_of(list_threads(pid_), [&](Tid tid) {
    const auto known = counts_.find(tid);
    return count_filters(tid) > (known != counts_.end() ? known->second : most);
  });
}

bool CallPermission::is_shared(std::uint64_t count) {
  const auto [entry, is_new] = is_shared_.try_emplace(count);
  if (is_new) entry->second = shares_our_filters(pid_, count);
  return entry->second;
}

// Empty if it cannot be tried. One child tries all the later calls too, until one fails.
std::optional<bool> CallPermission::outcome(const FilterChain& chain, std::size_t rehearsal) {
  std::map<std::size_t, bool>& known = outcomes_[chain];
  if (!known.contains(rehearsal)) {
    const auto passed = rehearse(chain, std::span(rehearsals).subspan(rehearsal));
    if (!passed) return std::nullopt;
    for (std::size_t step = 0; step <= *passed; ++step) known[rehearsal + step] = step < *passed;
  }
  return known[rehearsal];
}

std::optional<TargetError> CallPermission::filters_refusal(CallPurpose purpose,
                                                           const StoppedThread& thread,
                                                           std::uint64_t count) {
  if (count == 0 && is_in_strict_mode(thread.tid()))
    return TargetError("it runs in seccomp's strict mode", std::string(use_traps));
  auto chain = read_filters(thread);
  if (!chain && is_shared(count)) chain.emplace();
  if (!chain && count <= trusted_count_) return std::nullopt;
  if (!chain) {
    return TargetError(
        "it runs under a seccomp filter that heapspy cannot read (that takes CAP_SYS_ADMIN, "
        "with no filter on heapspy)",
        fmt::format("run heapspy as root outside any container, add --trust-seccomp if the filter "
                    "allows the calls that `heapspy doctor` lists, or {}",
                    use_traps));
  }
  for (auto [index, end] = calls_needed.at(raw(purpose)); index < end; ++index) {
    const std::optional<bool> is_allowed = outcome(*chain, index);
    if (!is_allowed) {
      return TargetError("it runs under seccomp filters that heapspy cannot try out",
                         std::string(use_traps));
    }
    if (!*is_allowed) {
      return TargetError(fmt::format("its seccomp filter forbids {}", rehearsals.at(index).call),
                         fmt::format("allow the call in the filter, or {}", use_traps));
    }
  }
  return std::nullopt;
}

bool CallPermission::allows(CallPurpose purpose, const StoppedThread& thread) {
  const auto count = count_filters(thread.tid());
  return !count || !filters_refusal(purpose, thread, *count);
}

std::optional<TargetError> CallPermission::refusal(CallPurpose purpose,
                                                   std::span<const StoppedThread> threads,
                                                   Tid borrowed) {
  if (is_frozen_) return frozen_error(pid_);
  // A filter may have come since the survey. If it is on all threads, it is on this one.
  if (count_filters(borrowed) != counts_[borrowed]) counts_.clear();
  for (const StoppedThread& thread : threads) {
    if (purpose == CallPurpose::removing && thread.tid() != borrowed) continue;
    if (thread.dispatches_system_calls()) {
      return TargetError("it intercepts its own system calls (Syscall User Dispatch)",
                         std::string(use_traps));
    }
    const auto [count, is_new] = counts_.try_emplace(thread.tid());
    if (is_new) count->second = count_filters(thread.tid());
    if (!count->second) continue;
    if (auto refusal = filters_refusal(purpose, thread, *count->second)) return refusal;
  }
  return std::nullopt;
}

}  // namespace heapspy
