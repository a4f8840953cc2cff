// A log that keeps growing, of blocks whose contents fit two types. A small index points into it.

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

int main(void) {
  for (int count = 0; count < 200; ++count) add(rand() % 50);
  puts("ready");
  if (fflush(stdout) != 0) return 1;
  for (struct pollfd input = {0, POLLIN, 0}; poll(&input, 1, 2) == 0;) add(rand() % 50);
  return 0;
}
