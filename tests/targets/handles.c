// A library, built without names or lines. Each handle has parts that are made deep inside it, and
// making one takes more short-lived blocks than it keeps.

#include <stdlib.h>

struct handle {
  struct handle* next;
  void* plan;
  void* columns;
};

static struct handle* open_handles;

static void* kept(void* block) {
  __asm__ volatile("" : "+r"(block) : : "memory");
  return block;
}

static void scratch(size_t size) {
  free(kept(malloc(size)));
  free(kept(malloc(size + 16)));
  free(kept(malloc(size + 32)));
}

// NOLINTNEXTLINE(misc-no-recursion)
static void* deep_inside(int depth, size_t size) {
  return kept(depth > 0 ? deep_inside(depth - 1, size) : calloc(1, size));
}

struct handle* handle_open(void) {
  struct handle* handle = kept(malloc(sizeof *handle));
  scratch(500);
  scratch(600);
  scratch(700);
  handle->plan = deep_inside(14, 1000);
  handle->columns = deep_inside(3, 300);
  handle->next = open_handles;
  return open_handles = handle;
}
