// mixed_heap COUNT: four threads make that many blocks, of 8 bytes to 70 MiB and some aligned, and
// free nearly half, partly each other's. One thread then ends. The rest form one chain, so a block
// that is taken for free loses all that follow it. It is in C, so that it can be built with musl.
// With a second argument, the first thread gets in the way of the brk heap now and then: with
// "sbrk" it takes memory there for the start of the chain, and with "wall" it maps a page just
// beyond.
//   list    says how many are live, and where their addresses are, each with its bits inverted
//   thin    frees seven in eight of them
//   forget  breaks every link

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { threads = 4 };

static long count;
static uintptr_t* inverted;
static pthread_barrier_t barrier;
static int never[2];
static const char* obstacle = "";
static void* volatile first_link;
static void* volatile* chain = &first_link;

static uint32_t next_random(uint64_t* state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(*state >> 33);
}

static void* make_block(long index, uint64_t* random) {
  const uint32_t kind = next_random(random) % 10000;
  const size_t most = kind < 9500 ? 200 : kind < 9970 ? 3000 : kind < 9998 ? 40000 : 1 << 20;
  const size_t size = index == 0 && count > 100000 ? 70 << 20 : 8 + next_random(random) % most;
  void* block = NULL;
  if (kind % 100 != 7) {
    block = malloc(size);
  } else if (posix_memalign(&block, (size_t)32 << next_random(random) % 9, size) != 0) {
    abort();
  }
  return memset(block, 0, size < 4096 ? size : 4096);
}

static void free_some(long first, uint64_t* random) {
  for (long index = first; index < count; index += threads) {
    if (index == 0 || inverted[index] == 0 || next_random(random) % 4 != 0) continue;
    free((void*)~inverted[index]);
    inverted[index] = 0;
  }
}

static void obstruct_brk(void) {
  if (strcmp(obstacle, "sbrk") == 0) chain = (void* volatile*)sbrk(5000);
  // It fails once the wall is there.
  if (strcmp(obstacle, "wall") == 0 &&
      mmap(sbrk(0), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
          MAP_FAILED &&
      errno != EEXIST)
    abort();
}

static void* work(void* argument) {
  const long number = (long)argument;
  uint64_t random = (uint64_t)number + 1;
  for (long index = number; index < count; index += threads) {
    inverted[index] = ~(uintptr_t)make_block(index, &random);
    if (index % 40000 == 20000) obstruct_brk();
  }
  free_some(number, &random);
  pthread_barrier_wait(&barrier);
  free_some((number + 1) % threads, &random);
  pthread_barrier_wait(&barrier);
  char byte = 0;
  if (number > 1 && read(never[0], &byte, 1) != 0) abort();
  return NULL;
}

static void link_all(int is_held) {
  *chain = NULL;
  for (long index = 0; index < count; ++index) {
    *(void**)~inverted[index] = *chain;
    if (is_held) *chain = (void*)~inverted[index];
  }
}

static void keep_one_in(long period) {
  long live = 0;
  for (long index = 0; index < count; ++index) {
    if (inverted[index] != 0 && index % period == 0) {
      inverted[live++] = inverted[index];
    } else if (inverted[index] != 0) {
      free((void*)~inverted[index]);
    }
  }
  count = live;
  link_all(1);
}

int main(int argc, char** argv) {
  count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  if (argc > 2) obstacle = argv[2];
  inverted = mmap(NULL, (size_t)count * sizeof *inverted, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_t others[threads];
  if (pipe(never) != 0 || pthread_barrier_init(&barrier, NULL, threads) != 0) abort();
  for (long number = 1; number < threads; ++number)
    pthread_create(&others[number], NULL, work, (void*)number);
  work(NULL);
  pthread_join(others[1], NULL);
  keep_one_in(1);
  dprintf(STDOUT_FILENO, "ready\n");
  for (char line[64]; read(STDIN_FILENO, line, sizeof line) > 0;) {
    if (line[0] == 'f') link_all(0);
    if (line[0] == 't') keep_one_in(8);
    dprintf(STDOUT_FILENO, "done %ld %lu\n", count, (unsigned long)inverted);
  }
  return 0;
}
