// glibc keeps every distinct value that setenv has been given, since getenv may have returned it.

#include "steps.h"

static __attribute__((noinline)) void export_request_id(unsigned long id) {
  char text[33];
  require(snprintf(text, sizeof text, "%032lx", id) == 32);
  require(setenv("REQUEST_ID", text, 1) == 0);
}

static void step(void) {
  static unsigned long requests;
  for (int count = 0; count < 10; ++count) export_request_id(++requests);
}

int main(void) {
  return take_steps(step);
}
