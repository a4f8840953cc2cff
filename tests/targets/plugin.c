// Built twice, with NAME defined as plugin_a and as plugin_b.

#include <stdlib.h>

void* volatile sink;

__attribute__((noinline)) void NAME(void) {
  sink = malloc(100);
}

void work(void) {
  NAME();
  sink = 0;
}
