// plugin_host LIBRARY...: "work N" loads the Nth library, calls it five times, and unloads it.
// "allocate N" loads it for good, and takes blocks from its mi_malloc. "map" maps the files as
// data. All answer with an address in the library.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "target.h"

SITE void from_late_allocator(void* (*allocate)(std::size_t)) {
  for (int count = 0; count < used(5); ++count) used(allocate(100));
}

int main(int /*argc*/, char** argv) {
  serve([argv](Command command) {
    const char* const path = argv[command.number];
    if (command.word == "map") {
      say("at",
          mmap(nullptr, 1 << 20, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY), 0) != MAP_FAILED);
      return;
    }
    void* const library = dlopen(path, RTLD_NOW);
    require(library != nullptr, "dlopen");
    void* const function = dlsym(library, command.word == "work" ? "work" : "mi_malloc");
    if (command.word == "work") {
      for (int count = 0; count < used(5); ++count) reinterpret_cast<void (*)()>(function)();
      dlclose(library);
    } else {
      from_late_allocator(reinterpret_cast<void* (*)(std::size_t)>(function));
    }
    say("at", reinterpret_cast<long>(function));
  });
}
