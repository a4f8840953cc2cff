// Uses four allocators at once. One list runs through all of their heaps, and each has lost a
// hundred blocks of a size of its own.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void* mallocx(size_t size, int flags);
int mallctl(const char* name, void* old, size_t* old_size, void* fresh, size_t fresh_size);
void dallocx(void* block, int flags);
void* mi_malloc(size_t size);
void* tc_malloc(size_t size);

void* volatile g_list;

// Through a cache that the program has made, which only jemalloc's records point to.
static void* from_jemalloc(size_t size) {
  static unsigned cache;
  static size_t cache_size;
  if (cache_size == 0) {
    cache_size = sizeof cache;
    if (mallctl("tcache.create", &cache, &cache_size, NULL, 0) != 0) abort();
  }
  return mallocx(size, (int)(cache + 2) << 8);
}

int main(void) {
  void* (*const makers[])(size_t) = {malloc, from_jemalloc, mi_malloc, tc_malloc};
  const size_t lost_sizes[] = {200, 320, 640, 1024};
  for (int index = 0; index < 400; ++index) {
    void* volatile lost = memset(makers[index % 4](lost_sizes[index % 4]), 0, 200);
    lost = NULL;
    void** const node = memset(makers[index % 4](48), 0, 48);
    *node = g_list;
    g_list = lost != NULL ? lost : (void*)node;
  }
  dprintf(STDOUT_FILENO, "ready\n");
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) continue;
  return 0;
}
