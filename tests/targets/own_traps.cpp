// Runs trap instructions of its own, and allocates. "run N" answers with the handler's count.

#include <csignal>

#include "processor.h"
#include "target.h"

namespace {
volatile sig_atomic_t traps;
}

int main() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    traps = traps + 1;
    interrupted_pc(context) += trap_length_to_skip;
  };
  sigaction(SIGTRAP, &action, nullptr);
  serve([](Command command) {
    for (long round = 0; round < command.number; ++round) {
      trap();
      std::free(used(std::malloc(10)));
    }
    say("traps", traps);
  });
}
