// one_block WHAT [SIZE]: with "nothing" it never calls malloc. With "free" or "lose" it does that
// with one block. Then it waits for the end of its input.

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noinline)) static void use_block(size_t size, int frees) {
  char* volatile block = malloc(size);
  memset(block, 1, size);
  if (frees) free(block);
  block = NULL;
}

// The allocator's frames have left the block's address on the stack.
__attribute__((noinline)) static void wipe_stack(void) {
  volatile char frames[16384];
  for (size_t index = 0; index < sizeof frames; ++index) frames[index] = 0;
}

int main(int argc, char** argv) {
  if (argc > 2) use_block(strtoul(argv[2], NULL, 10), strcmp(argv[1], "free") == 0);
  wipe_stack();
  char byte = 0;
  return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 0;
}
