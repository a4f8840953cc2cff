// Two blocks that point to each other. Each has a driver's private data after its header, so no
// type fits it as a whole.

#include <stdio.h>
#include <stdlib.h>

struct screen {
  long number;
  struct window* active;
};
struct window {
  long number;
  struct screen* shown_on;
}* g_window;

static void* with_private_data(size_t header, size_t size) {
  unsigned char* const block = malloc(header + size);
  for (size_t index = 0; index < size; ++index) block[header + index] = rand();
  return block;
}

int main(void) {
  struct screen* const screen = with_private_data(sizeof *screen, 500);
  g_window = with_private_data(sizeof *g_window, 1400);
  *screen = (struct screen){3, g_window};
  *g_window = (struct window){4, screen};
  puts("ready");
  if (fflush(stdout) != 0) return 1;
  while (getchar() != EOF) continue;
  return 0;
}
