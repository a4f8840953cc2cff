#include "attach/seccomp.h"

#include <fmt/core.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>

#include "attach/procfs.h"

namespace heapspy {
namespace {

using Program = std::vector<sock_filter>;
using Chain = std::vector<Program>;

// Needs CAP_SYS_ADMIN, and no filter on heapspy itself.
std::optional<Chain> read_chain(Tid tid) {
  Chain chain;
  while (true) {
    const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, raw(tid), chain.size(), nullptr);
    if (length <= 0) break;
    Program program(length);
    ptrace(PTRACE_SECCOMP_GET_FILTER, raw(tid), chain.size(), program.data());
    chain.push_back(std::move(program));
  }
  return chain.empty() ? std::nullopt : std::optional(chain);
}

bool same_chain(const Chain& left, const Chain& right) {
  return std::ranges::equal(left, right, [](const Program& one, const Program& other) {
    return std::ranges::equal(std::as_bytes(std::span(one)), std::as_bytes(std::span(other)));
  });
}

// Filters are inherited and can only be added to. A thread in heapspy's own container that has
// as many as heapspy has the container's.
bool is_under_our_filters(Tid tid, const TaskStatus& status) {
  const Tid self{getpid()};
  const auto own = TaskStatus::read(self);
  struct stat ours{};
  struct stat theirs{};
  return own && own->number("Seccomp_filters") > 0 &&
         own->number("Seccomp_filters") == status.number("Seccomp_filters") &&
         stat(proc_path(self, "ns/mnt").c_str(), &ours) == 0 &&
         stat(proc_path(tid, "ns/mnt").c_str(), &theirs) == 0 && ours.st_ino == theirs.st_ino;
}

[[noreturn]] void play_stand_in(const Chain& chain, std::span<const Rehearsal> calls,
                                std::atomic<int>& progress) {
  for (int signal = 1; signal < NSIG; ++signal) static_cast<void>(std::signal(signal, SIG_DFL));
  alarm(2);
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  for (const Program& program : chain) {
    const sock_fprog filter{static_cast<unsigned short>(program.size()),
                            const_cast<sock_filter*>(program.data())};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) _exit(1);
  }
  for (progress = 0; progress < std::ssize(calls) && calls[progress].succeeds();) ++progress;
  _exit(0);
}

// How many of the calls succeed before the first that does not; -1 if none could be tried.
int rehearse(const Chain& chain, std::span<const Rehearsal> calls) {
  // Shared memory carries the answer, since a filter may forbid any other way.
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return -1;
  const std::unique_ptr<std::atomic<int>, void (*)(void*)> progress(
      new (page) std::atomic<int>(-1), [](void* address) { munmap(address, 1); });
  const pid_t child = fork();
  if (child == 0) play_stand_in(chain, calls, *progress);
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  return *progress;
}

}  // namespace

SeccompFilters::SeccompFilters(const Process& process, Seconds& longest_pause) {
  const auto add = [&](const Chain& chain) {
    if (std::ranges::none_of(chains_, [&](const Chain& seen) { return same_chain(seen, chain); })) {
      chains_.push_back(chain);
    }
  };
  std::vector<Tid> to_read;
  for (const Tid tid : list_threads(process.pid())) {
    const auto status = TaskStatus::read(tid);
    if (!status || status->has_exited() || status->number("Seccomp") == 0) continue;
    if (is_under_our_filters(tid, *status)) {
      add({});
    } else {
      to_read.push_back(tid);
    }
  }
  if (to_read.empty()) return;

  std::ranges::sort(to_read);
  Pause pause(process, longest_pause);
  for (const StoppedThread& thread : pause.threads()) {
    if (!std::ranges::binary_search(to_read, thread.tid())) continue;
    const auto chain = read_chain(thread.tid());
    if (chain) add(*chain);
    unknown_ |= !chain;
  }
}

std::optional<std::string> SeccompFilters::objection_to(std::span<const Rehearsal> calls) const {
  if (unknown_) {
    return "it runs under a seccomp filter that heapspy cannot read (that takes CAP_SYS_ADMIN, "
           "with no filter on heapspy)";
  }
  for (const Chain& chain : chains_) {
    const int passed = rehearse(chain, calls);
    if (passed < 0) return "it runs under seccomp filters that heapspy cannot try out";
    if (passed < std::ssize(calls)) {
      return fmt::format("its seccomp filter forbids {}", calls[passed].call);
    }
  }
  return std::nullopt;
}

}  // namespace heapspy
