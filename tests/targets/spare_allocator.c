// A program on glibc that holds a copy of another allocator, as CPython does. It has mimalloc's
// names, and a heap of its own design. Each line of input makes it take a block from there.

#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile size_t _mi_stats_main[16];
static void* volatile block_in_use;

__attribute__((noipa)) static void* mi_malloc(size_t size) {
  _mi_stats_main[8] += size;
  void* const block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block != MAP_FAILED ? block : NULL;
}

int main(void) {
  if (write(STDOUT_FILENO, "ready\n", 6) != 6) return 1;
  for (char line[64]; read(STDIN_FILENO, line, sizeof line) > 0;) {
    block_in_use = mi_malloc(100);
    if (block_in_use == NULL || write(STDOUT_FILENO, "done\n", 5) != 5) return 1;
  }
  return 0;
}
