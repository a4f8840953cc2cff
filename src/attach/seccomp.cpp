#include "attach/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>

#include "attach/procfs.h"
#include "attach/relatives.h"

namespace heapspy {
namespace {

[[noreturn]] void play_stand_in(const FilterChain& chain, std::span<const Rehearsal> calls,
                                std::atomic<int>& progress) {
  for (int signal = 1; signal < NSIG; ++signal) static_cast<void>(std::signal(signal, SIG_DFL));
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  alarm(1);
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  for (std::vector<std::uint64_t> program : chain) {
    const sock_fprog filter{static_cast<unsigned short>(program.size()),
                            reinterpret_cast<sock_filter*>(program.data())};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(1);
  }
  for (progress = 0; progress < std::ssize(calls) && calls[progress].succeeds();) ++progress;
  _exit(0);
}

}  // namespace

std::optional<std::uint64_t> count_filters(Tid tid) {
  const auto status = TaskStatus::read(tid);
  if (!status || status->has_exited() || status->number("Seccomp") == 0) return std::nullopt;
  return status->number("Seccomp_filters");
}

std::optional<FilterChain> read_filters(const StoppedThread& thread) {
  static_assert(sizeof(sock_filter) == sizeof(std::uint64_t));
  FilterChain chain;
  while (true) {
    const long length = trace_request(PTRACE_SECCOMP_GET_FILTER, thread.tid(), chain.size(), 0L);
    if (length <= 0) break;
    std::vector<std::uint64_t> program(length);
    trace_request(PTRACE_SECCOMP_GET_FILTER, thread.tid(), chain.size(), program.data());
    chain.push_back(std::move(program));
  }
  return errno == ENOENT && !chain.empty() ? std::optional(chain) : std::nullopt;
}

// Filters are inherited, and can only be added to. So equal counts mean equal filters if both
// processes had that many from one source.
bool shares_our_filters(Pid pid, std::uint64_t count) {
  const auto has_as_many = [count](Pid other) { return count_filters(leader_of(other)) == count; };
  const Pid self{getpid()};
  if (count == 0 || !has_as_many(self)) return false;
  const std::vector<Pid> ours = lineage_of(self);
  const std::vector<Pid> theirs = lineage_of(pid);
  if (const auto common = std::ranges::find_first_of(ours, theirs); common != ours.end())
    return has_as_many(*common);
  // A container's runtime gives its profile to pid 1, and to whatever it starts there later.
  std::error_code unknown;
  return has_as_many(Pid{1}) && has_as_many(ours.back()) && has_as_many(theirs.back()) &&
         std::filesystem::equivalent(proc_path(leader_of(self), "ns/mnt"),
                                     proc_path(leader_of(pid), "ns/mnt"), unknown);
}

std::optional<std::size_t> rehearse(const FilterChain& chain, std::span<const Rehearsal> calls) {
  // Shared memory carries the answer, since a filter may forbid any other way.
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return std::nullopt;
  const std::unique_ptr<std::atomic<int>, void (*)(void*)> progress(
      new (page) std::atomic<int>(-1), [](void* address) { munmap(address, 1); });
  const pid_t child = fork();
  if (child == 0) play_stand_in(chain, calls, *progress);
  if (child > 0) await_exit(Pid{child});
  return *progress >= 0 ? std::optional<std::size_t>(*progress) : std::nullopt;
}

}  // namespace heapspy
