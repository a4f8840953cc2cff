// Threads fight over the allocator's lock while another loads and unloads a library. Any command is
// answered once both have been seen to go on.

#include <dlfcn.h>
#include <malloc.h>

#include <atomic>

#include "target.h"

namespace {
std::atomic<long> allocations;
std::atomic<long> loads;
}  // namespace

int main() {
  mallopt(M_ARENA_MAX, 1);
  for (int index = 0; index < 4; ++index) {
    start_thread([](void*) -> void* {
      for (;; ++allocations) std::free(used(std::malloc(5000)));
    });
  }
  start_thread([](void*) -> void* {
    for (;; ++loads) {
      void* const library = dlopen("libresolv.so.2", RTLD_NOW);
      require(library != nullptr && dlclose(library) == 0, "dlopen");
    }
  });
  serve([](Command) {
    for (const auto* counter : {&allocations, &loads}) {
      for (const long before = *counter; *counter == before;) usleep(200);
    }
    say("alive");
  });
  _exit(0);
}
