// Restricts itself when it is told to, in the way that its argument names, and then checks that it
// still works. "confine -1" leaves it only the calls that it needs; "confine N" kills it only for
// call N. "allocate N" makes N blocks deep in its stack, and keeps them. "sleep" sleeps, after an
// answer, until SIGUSR1 comes.

#include <sys/prctl.h>

#include <csignal>

#include "filters.h"

SITE void allocate_deep_in_the_stack() {
  std::array<char, 3 * 4096> padding{};
  used(padding.data());
  used(std::malloc(100));
  used(padding.data());
}

namespace {

bool confine(std::string_view way, long forbidden) {
  if (way == "strict") return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0;
  filters::Program filter;
  if (forbidden >= 0) {
    filter.add(forbidden, SECCOMP_RET_KILL_PROCESS).end(SECCOMP_RET_ALLOW);
  } else {
    for (const long call :
         {SYS_read, SYS_write, SYS_brk, SYS_munmap, SYS_getrandom, SYS_exit_group})
      filter.add(call, SECCOMP_RET_ALLOW);
    filter.end(SECCOMP_RET_KILL_PROCESS);
  }
  if (way != "syscall-only" && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return false;
  if (way == "prctl") return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter.get()) == 0;
  if (way == "own-code") return filters::install_with_own_code(filter) == 0;
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter.get()) == 0;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  sigaction(SIGUSR1, &action, nullptr);
  // Strict mode allows no brk.
  std::free(used(std::malloc(64 << 10)));
  serve([&](Command command) {
    if (command.word == "confine") require(confine(argv[1], command.number), "confine");
    if (command.word == "allocate") {
      for (long count = 0; count < command.number; ++count) allocate_deep_in_the_stack();
    }
    if (command.word == "sleep") {
      say("sleeping");
      constexpr timespec long_time{3600, 0};
      require(nanosleep(&long_time, nullptr) != 0 && errno == EINTR, "a sleep ends at a signal");
    }
    say("ok");
  });
  if (std::string_view(argv[1]) == "strict") syscall(SYS_exit, 0);
}
