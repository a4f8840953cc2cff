// "run" makes anonymous mappings in every way, each from a function of its own. "grow" starts to
// leak threads, and mappings of which some are touched and some are not.

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "target.h"

namespace {

const std::size_t page = getpagesize();

[[gnu::always_inline]] inline char* map(std::size_t pages, void* at = nullptr) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0);
  return used(static_cast<char*>(mmap(at, pages * page, PROT_READ | PROT_WRITE, flags, -1, 0)));
}

}  // namespace

SITE void half_touched() {
  std::memset(map(10), 1, 5 * page);
  used(0);
}
SITE void with_a_hole() {
  used(munmap(map(10) + 3 * page, 4 * page));
}
SITE void unmapped() {
  used(munmap(map(10), 10 * page));
}
SITE char* to_be_changed() {
  return map(10);
}
SITE void remapped() {
  used(mremap(to_be_changed(), 10 * page, 500 * page, MREMAP_MAYMOVE));
}
SITE void not_remapped() {
  require(mremap(to_be_changed(), 5 * page, 500 * page, 0) == MAP_FAILED, "no room to grow");
}
SITE void overlaid() {
  map(4, to_be_changed() + 2 * page);
}
SITE void overlaid_by_file() {
  used(mmap(to_be_changed(), page, PROT_READ, MAP_PRIVATE | MAP_FIXED, open("/bin/sh", O_RDONLY),
            0));
}
SITE void large_block() {
  used(std::realloc(used(std::malloc(1 << 20)), 8 << 20));
}

SITE void leak_touched(long /*step*/) {
  std::memset(map(16), 1, 16 * page);
  used(0);
}
SITE void leak_untouched(long /*step*/) {
  map(1024);
}
SITE void leak_thread(long /*step*/) {
  used(start_thread([](void*) -> void* { return nullptr; }));
}

int main() {
  serve([](Command command) {
    if (command.word == "grow") {
      start_thread([](void*) -> void* {
        at_rate(50, [](long step) { leak_touched(step), leak_untouched(step), leak_thread(step); });
      });
    } else {
      for (auto* way : {half_touched, with_a_hole, unmapped, remapped, not_remapped, overlaid,
                        overlaid_by_file, large_block}) {
        used(way)();
      }
    }
    say("done");
  });
  _exit(0);
}
