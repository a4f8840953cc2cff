// Plain C, which tests build in many ways. Each line of input makes it keep 10 blocks from the main
// thread and 10 from another, and answer "done".

#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void* volatile sink;

static inline __attribute__((always_inline)) void inlined_helper(void) {
  sink = malloc(100);  // The inlined line.
}

static __attribute__((noinline)) void static_keeper(void) {
  inlined_helper();  // The calling line.
  sink = calloc(2, 50);
  free(sink);
  sink = 0;
}

__attribute__((noinline)) void with_variable_frame(int size) {
  char array[size];
  sink = array;
  sink = alloca(size);
  static_keeper();
  sink = 0;
}

__attribute__((noinline)) void* keep_ten(void* argument) {
  for (volatile int count = 1; count <= 10; count = count + 1) with_variable_frame(count * 100);
  return argument;
}

int main(void) {
  char byte = 0;
  if (write(STDOUT_FILENO, "ready\n", 6) != 6) return 1;
  while (read(STDIN_FILENO, &byte, 1) == 1) {
    if (byte != '\n') continue;
    pthread_t thread;
    sink = keep_ten(0);
    pthread_create(&thread, 0, keep_ten, 0);
    pthread_join(thread, 0);
    if (write(STDOUT_FILENO, "done\n", 5) != 5) return 1;
  }
  return 0;
}
