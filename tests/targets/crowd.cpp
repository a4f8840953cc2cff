// Has as many sleeping threads as its argument says, and one that allocates.

#include "target.h"

int main(int /*argc*/, char** argv) {
  for (long count = std::strtol(argv[1], nullptr, 10); count > 2; --count) {
    start_thread([](void*) -> void* { return pause(), nullptr; }, 0, 256 << 10);
  }
  start_thread(
      [](void*) -> void* { at_rate(100'000, [](long) { std::free(used(std::malloc(100))); }); });
  serve([](Command) { say("ok"); });
  _exit(0);
}
