// reserver GIB: reserves that much as a sanitizer does, holds one block from the middle of it, and
// loses another. "fork" makes a worker that shares 64 MiB with it.

#include <sys/mman.h>

#include <cstring>

#include "target.h"

namespace {

[[gnu::noinline]] void allocate(void** holder) {
  *holder = std::calloc(1, 100);
  for (int count = 0; count < 10; ++count) used(std::calloc(1, 777));
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::size_t size = std::strtoul(argv[1], nullptr, 10) << 30;
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, "mmap");
  allocate(reinterpret_cast<void**>(static_cast<char*>(start) + size / 2));
  serve([](Command command) {
    static std::array<void*, 16384> pages;
    pid_t worker = 0;
    if (command.word == "fork") {
      for (void*& page : *used(&pages)) page = std::memset(std::malloc(4080), 1, 4080);
      if (worker = fork(); worker == 0) pause();
    }
    say("done", worker);
  });
}
