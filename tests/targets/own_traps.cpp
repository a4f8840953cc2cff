// Runs trap instructions of its own, and allocates. "run N" answers with the handler's count.

#include <csignal>

#include "target.h"

namespace {
volatile sig_atomic_t traps;
}

int main() {
  static_cast<void>(std::signal(SIGTRAP, [](int) { traps = traps + 1; }));
  serve([](Command command) {
    for (long round = 0; round < command.number; ++round) {
      asm volatile("int3");
      std::free(used(std::malloc(10)));
    }
    say("traps", traps);
  });
}
