// Loses one block far down the stack, where its address stays, and then returns or calls exit.

#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void descend(int depth) {
  volatile char frame[600];
  frame[0] = 0;
  if (depth > 0) {
    descend(depth - 1);
  } else {
    char* volatile line = calloc(1, 40);
    puts(line);
  }
  frame[1] = frame[0];
}

int main(int argc, char** argv) {
  (void)argv;
  descend(8);
  if (argc > 1) exit(0);
  return 0;
}
