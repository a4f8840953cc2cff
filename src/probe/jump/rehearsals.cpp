#include "probe/jump/rehearsals.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <vector>

#include "attach/memory_clone.h"
#include "attach/seccomp.h"

namespace heapspy {
namespace {

// Each call has the flags that it will really have, and arguments that make it harmless: either
// it succeeds, or it fails in a way that a filter's usual answers do not.
bool gives(long result, int harmless_error) {
  return result >= 0 || errno == harmless_error;
}

bool can_map(int protection, int flags) {
  return gives(syscall(SYS_mmap, 0L, 0L, protection, flags, -1, 0L),
               (flags & MAP_ANONYMOUS) != 0 ? EINVAL : EBADF);
}

bool can_use_futex(int operation) {
  std::uint32_t word = 0;
  return gives(syscall(SYS_futex, &word, operation, 1, nullptr), EAGAIN);
}

bool can_wait() {
  return gives(syscall(SYS_wait4, 1, 0L, __WCLONE | WNOHANG, 0L), ECHILD);
}

bool can_clone() {
  const long child = syscall(SYS_clone, MemoryClone::flags, 0L, 0L, 0L, 0L);
  if (child == 0) syscall(SYS_exit, syscall(SYS_prctl, PR_SET_NAME, "heapspy", 0L, 0L, 0L));
  int status = 1;
  return child > 0 && syscall(SYS_wait4, child, &status, __WCLONE, 0L) == child && status == 0;
}

// A gate's tail makes the last three if heapspy dies.
std::vector<Rehearsal> unmapping_calls() {
  static constexpr std::uint64_t no_signals = 0;
  static constexpr timespec no_time{};
  return {
      {"munmap", [] { return gives(syscall(SYS_munmap, 0L, 0L), EINVAL); }},
      {"close", [] { return gives(syscall(SYS_close, -1), EBADF); }},
      {"ppoll", [] { return syscall(SYS_ppoll, 0L, 0L, &no_time, &no_signals, 8) == 0; }},
      {"rt_sigprocmask",
       [] { return syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0L, 8) == 0; }},
  };
}

}  // namespace

std::optional<std::string> objection_to_installing(Target& target) {
  constexpr int read_write = PROT_READ | PROT_WRITE;
  std::vector<Rehearsal> calls = {
      {"memfd_create",
       [] { return syscall(SYS_memfd_create, "heapspy", MFD_CLOEXEC | MFD_ALLOW_SEALING) >= 0; }},
      {"mmap",
       [] {
         return can_map(read_write, MAP_SHARED | MAP_FIXED_NOREPLACE) &&
                can_map(read_write, MAP_SHARED | MAP_FIXED) &&
                can_map(read_write, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
       }},
      {"mmap of executable memory",
       [] {
         return can_map(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE) &&
                can_map(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED);
       }},
      {"madvise", [] { return syscall(SYS_madvise, 0L, 0L, MADV_WIPEONFORK) == 0; }},
      {"futex", [] { return can_use_futex(FUTEX_WAIT) && can_use_futex(FUTEX_WAKE); }},
  };
  for (Rehearsal& call : unmapping_calls()) calls.push_back(std::move(call));
  return SeccompFilters(target.process, target.longest_pause).objection_to(calls);
}

std::optional<std::string> objection_to_reading_itself(Target& target) {
  const std::array<Rehearsal, 1> calls = {
      {{"process_vm_readv",
        [] { return syscall(SYS_process_vm_readv, 1, 0L, 0L, 0L, 0L, 0L) == 0; }}}};
  return SeccompFilters(target.process, target.longest_pause).objection_to(calls);
}

std::optional<std::string> objection_to_cloning(Target& target) {
  std::vector<Rehearsal> calls = unmapping_calls();
  calls.push_back({"wait4", can_wait});
  calls.push_back({"clone", can_clone});
  return SeccompFilters(target.process, target.longest_pause).objection_to(calls);
}

std::optional<std::string> objection_to_removing(Target& target, bool has_clones) {
  std::vector<Rehearsal> calls = unmapping_calls();
  if (has_clones) calls.push_back({"wait4", can_wait});
  return SeccompFilters(target.process, target.longest_pause).objection_to(calls);
}

}  // namespace heapspy
