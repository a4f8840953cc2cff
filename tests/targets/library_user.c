// For each line, opens one of a library's handles and never closes it.

#include <stdio.h>

struct handle* handle_open(void);

__attribute__((noinline)) static void look_up(void) {
  puts(handle_open() != NULL ? "found" : "missing");
  (void)fflush(stdout);
}

int main(void) {
  puts("ready");
  (void)fflush(stdout);
  for (char line[16]; fgets(line, sizeof line, stdin) != NULL;) look_up();
  return 0;
}
