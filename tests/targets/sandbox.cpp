// Runs a program under a seccomp filter: sandbox kill|deny CALL_NUMBER PROGRAM ARGUMENT...
// With no program it serves by itself, and "filter N" adds a filter that kills for call N.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <cstddef>

#include "target.h"

namespace {

void add_filter(long call, std::uint32_t action) {
  std::array<sock_filter, 4> program = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(call), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{program.size(), program.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
          "seccomp");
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
    if (command.word == "hide") prctl(PR_SET_DUMPABLE, 0);
    std::free(used(std::malloc(100)));
    say("ok");
  });
}
