// Built without PIE, and run at fixed addresses, so that its table of plain numbers covers its
// heap. It loses 100 blocks of 777 bytes, and keeps one in an entry that it overwrites.

#include <stdio.h>
#include <stdlib.h>

#define FOUR(from, step) (from), (from) + (step), (from) + 2 * (step), (from) + 3 * (step)
#define SIXTEEN(from) \
  FOUR(from, 256), FOUR((from) + 1024, 256), FOUR((from) + 2048, 256), FOUR((from) + 3072, 256)
#define PAGES(from) \
  SIXTEEN(from), SIXTEEN((from) + 4096), SIXTEEN((from) + 8192), SIXTEEN((from) + 12288)

volatile long numbers[] = {PAGES(0x408000), PAGES(0x40c000), PAGES(0x410000), PAGES(0x414000)};

__attribute__((noinline)) static int lose(void) {
  void* block = calloc(1, 777);
  __asm__ volatile("" : "+r"(block) : : "memory");
  return (long)block > 0x408000 && (long)block < 0x418000;
}

int main(void) {
  int covered = 0;
  for (int count = 0; count < 100; ++count) covered += lose();
  numbers[9] = (long)calloc(1, 3000);
  if (covered < 50) return 1;
  puts("ready");
  return fflush(stdout) != 0 || getchar() != EOF;
}
