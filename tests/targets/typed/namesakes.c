// With namesakes_other.c: two statics that are both called `cache`.

#include <stdio.h>
#include <stdlib.h>

void fill_other(void);

static char** volatile cache;

int main(void) {
  cache = calloc(300, sizeof *cache);
  for (int index = 0; index < 300; ++index) cache[index] = calloc(1, 1000);
  fill_other();
  puts("ready");
  return fflush(stdout) != 0 || getchar() != EOF;
}
