// What a stripped program's heap may look like: arenas with names, pages of slots, and arrays that
// only a global or a stack holds. Each line of input makes those grow.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { count = 1000, page_size = 1 << 17 };

struct arena {
  long used;
  const char* name;
};

struct chunk {
  struct arena* arena;
  char room[4000];
};

struct slot {
  struct slot* next;
  struct slot* previous;
};

char g_secret[] = "writable text";
struct arena* volatile g_arenas[3];
struct chunk* volatile g_chunks[300];
void* volatile g_pages[6];
// These two are too far apart to be taken for one array.
char** volatile g_users[64];
char** volatile g_orders[64];

static void fill_arena(int index, const char* name, int first, int chunks) {
  g_arenas[index] = calloc(1, sizeof(struct arena));
  g_arenas[index]->name = name;
  for (int chunk = first; chunk < first + chunks; ++chunk) {
    g_chunks[chunk] = calloc(1, sizeof(struct chunk));
    g_chunks[chunk]->arena = g_arenas[index];
  }
}

static void* new_page(size_t stride) {
  char* const page = calloc(1, page_size);
  for (size_t offset = stride; offset + stride <= page_size; offset += stride) {
    struct slot* const slot = (struct slot*)(page + offset);
    slot->previous = (struct slot*)(page + offset - stride);
    slot->previous->next = slot;
  }
  return page;
}

__attribute__((noinline)) static void add(char** array, int round, size_t size) {
  for (int index = 0; index < count; ++index) array[round * count + index] = calloc(1, size);
}

__attribute__((noinline)) static void fill_globals(void) {
  fill_arena(0, "query plans", 0, 200);
  fill_arena(1, g_secret, 200, 98);
  fill_arena(2, "too few", 298, 2);
  for (int page = 0; page < 6; ++page) g_pages[page] = new_page(page < 4 ? 120 : 384);
  g_users[0] = calloc(3 * count, sizeof(char*));
  g_orders[0] = calloc(3 * count, sizeof(char*));
  add(g_users[0], 0, 904);
  add(g_orders[0], 0, 504);
}

// Stale pointers there would share the globals' blocks.
__attribute__((noinline)) static void wipe_stack(void) {
  volatile char bytes[1 << 14];
  for (size_t index = 0; index < sizeof bytes; ++index) bytes[index] = 0;
}

int main(void) {
  fill_globals();
  char** volatile local = calloc(3 * count, sizeof(char*));
  for (int round = 0; round < 3; ++round) {
    if (round > 0) add(g_orders[0], round, 504);
    add(local, round, 200);
    wipe_stack();
    puts("ready");
    if (fflush(stdout) != 0 || getchar() == EOF) break;
  }
  return 0;
}
