// A log that keeps growing, of blocks whose contents fit two types. A small index points into it.
// With an argument, a pool grows instead.

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reading {
  double values[100];
};
struct setting {
  double weights[100];
} g_setting;

struct entry {
  struct entry *older, *newer;
  void* data;
};
struct {
  struct entry* by_sensor[50];
  struct entry* newest;
} g_log;

__attribute__((noipa)) static void measure(double* values, int sensor) {
  for (int index = 0; index < 100; ++index) values[index] = 0.1 * (sensor + index);
}

__attribute__((noinline)) static void add(int sensor) {
  struct reading* const reading = malloc(sizeof *reading);
  measure(reading->values, sensor);
  struct entry* const entry = malloc(sizeof *entry);
  *entry = (struct entry){g_log.newest, NULL, reading};
  if (g_log.newest) g_log.newest->newer = entry;
  g_log.newest = g_log.by_sensor[sensor] = entry;
}

// A pool that is never reset.
struct chunk {
  size_t used;
  struct chunk* older;
}* g_pool;

static void grow(void) {
  struct chunk* const chunk = malloc(sizeof *chunk + 16000);
  *chunk = (struct chunk){0, g_pool};
  g_pool = chunk;
}

__attribute__((noipa)) static void* take(size_t size) {
  if (!g_pool || g_pool->used + size > 16000) grow();
  g_pool->used += size;
  return (char*)(g_pool + 1) + g_pool->used - size;
}

__attribute__((noipa)) static void remark(void) {
  memset(take(1000), 'r', 1000);
  measure((double[100]){0}, 0);
}

int main(int count, char** words) {
  (void)words;
  for (int left = 200; left > 0; --left) add(rand() % 50);
  puts("ready");
  if (fflush(stdout) != 0) return 1;
  for (struct pollfd input = {0, POLLIN, 0}; poll(&input, 1, 2) == 0;)
    count > 1 ? remark() : add(rand() % 50);
  return 0;
}
