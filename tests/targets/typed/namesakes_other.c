#include <stdlib.h>

static char** volatile cache;

void fill_other(void) {
  cache = calloc(200, sizeof *cache);
  for (int index = 0; index < 200; ++index) cache[index] = calloc(1, 1000);
}
