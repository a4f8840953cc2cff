// Runs a program under a seccomp filter: sandbox kill|deny CALL_NUMBER PROGRAM ARGUMENT...
// With no program it serves by itself, and "filter N" adds a filter that kills for call N.
// "sneak N" does that without the C library, as root can, and allocates deep in its stack at once.

#include <sys/prctl.h>

#include "filters.h"

namespace {

void add_filter(long call, std::uint32_t action, bool is_announced = true) {
  filters::Program filter;
  filter.add(call, action).end(SECCOMP_RET_ALLOW);
  require(is_announced ? prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                             syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter.get()) == 0
                       : filters::install_with_own_code(filter) == 0,
          "seccomp");
}

[[gnu::noinline]] void allocate_deep_in_the_stack() {
  std::array<char, 8192> padding{};
  used(padding.data());
  std::free(used(std::malloc(100)));
  used(padding.data());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 3) {
    const bool kills = std::string_view(argv[1]) == "kill";
    add_filter(std::strtol(argv[2], nullptr, 10),
               kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    execv(argv[3], &argv[3]);
    return 127;
  }
  serve([](Command command) {
    if (command.word == "filter") add_filter(command.number, SECCOMP_RET_KILL_PROCESS);
    if (command.word == "sneak") add_filter(command.number, SECCOMP_RET_KILL_PROCESS, false);
    if (command.word == "hide") prctl(PR_SET_DUMPABLE, 0);
    allocate_deep_in_the_stack();
    say("ok");
  });
}
