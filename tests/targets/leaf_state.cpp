// Its only thread spins in a leaf that keeps values in every place a debugger might disturb, and
// checks errno across the allocator in between. SIGUSR1 makes it say "intact" and exit.

#include <csignal>

#include "processor.h"
#include "target.h"

namespace {

volatile sig_atomic_t finish;

}  // namespace

int main() {
  static_cast<void>(std::signal(SIGUSR1, [](int) { finish = 1; }));
  say("ready");
  while (finish == 0) {
    require(spin(), "registers, flags and the red zone are kept");
    *used(&errno) = EDOM;
    std::free(used(std::realloc(used(std::malloc(100)), 5000)));
    require(*used(&errno) == EDOM, "errno is kept");
  }
  say("intact");
}
