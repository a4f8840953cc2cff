#pragma once

#include <stdio.h>
#include <stdlib.h>

static inline void require(int condition) {
  if (!condition) abort();
}

// Says "ready", then takes one step for each line of input, and answers "done".
static inline int take_steps(void (*step)(void)) {
  char line[64];
  require(puts("ready") >= 0 && fflush(stdout) == 0);
  while (fgets(line, sizeof line, stdin)) {
    step();
    require(puts("done") >= 0 && fflush(stdout) == 0);
  }
  return 0;
}
