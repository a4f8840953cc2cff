// A master with four workers, of which one leaks. "respawn" replaces that one. Any command is
// answered with the workers' pids, the leaker's first.

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "target.h"

SITE void leak(long /*step*/) {
  used(std::malloc(300));
}

SITE void behave(long /*step*/) {
  std::free(used(std::malloc(300)));
}

int main() {
  const auto start = [](void (*step)(long)) {
    const pid_t child = fork();
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), at_rate(500, step);
    return child;
  };
  std::array workers = {start(leak), start(behave), start(behave), start(behave)};
  serve([&](Command command) {
    if (command.word == "respawn") {
      kill(workers[0], SIGKILL);
      waitpid(workers[0], nullptr, 0);
      workers[0] = start(leak);
    }
    say("workers", workers[0], workers[1], workers[2], workers[3]);
  });
}
