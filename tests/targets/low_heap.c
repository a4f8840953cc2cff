// Built without PIE, so that its heap lies among ordinary numbers. It keeps 20,000 blocks in a GLib
// table, which stores such pointers in 32 bits. It loses 1,000 of 777 bytes, among as many counters
// as its argument says.

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

static GHashTable* table;
static long* counters;

__attribute__((noinline)) static void lose(void) {
  void* block = calloc(1, 777);
  __asm__ volatile("" : "+r"(block) : : "memory");
}

int main(int argc, char** argv) {
  const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  table = g_hash_table_new(g_str_hash, g_str_equal);
  for (int key = 0; key < 20000; ++key) {
    g_hash_table_insert(table, g_strdup_printf("key %d", key), g_malloc0(200));
    if (key % 20 == 0) lose();
  }
  counters = calloc(count + 1, sizeof *counters);
  for (long index = 0; index < count; ++index) counters[index] = g_random_int_range(0, 100000);
  __asm__ volatile("" : "+r"(counters) : : "memory");
  puts("ready");
  (void)fflush(stdout);
  return getchar() == EOF ? 0 : 1;
}
