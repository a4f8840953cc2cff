// Blocks that glibc gives a mapping of their own. Each command is answered with the number of such
// blocks that are held, and their bytes.
//   make ALIGNMENT SIZE  one more, by each of the aligned functions in turn, or by malloc for 0
//   resize SIZE TIMES    each of them, to a page less and back, so many times
//   lose COUNT           so many more, of 1 MiB
//   cache COUNT          frees so many blocks of each of some sizes, up to 256 KiB

#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { most_blocks = 64 };

static void* volatile blocks[most_blocks];
static size_t count;

static void* make(size_t alignment, size_t size) {
  void* block = NULL;
  if (alignment == 0) return malloc(size);
  if (count % 3 == 0) return memalign(alignment, size);
  if (count % 3 == 1) return aligned_alloc(alignment, size);
  return posix_memalign(&block, alignment, size) == 0 ? block : NULL;
}

static void resize_each(size_t size, size_t times) {
  for (size_t index = 0; index < count; ++index) {
    for (size_t turn = 0; turn < times; ++turn)
      blocks[index] = realloc(realloc(blocks[index], size - (size_t)getpagesize()), size);
  }
}

__attribute__((noinline)) static void lose(size_t wanted) {
  for (size_t turn = 0; turn < wanted; ++turn) {
    char* volatile block = malloc(1 << 20);
    block[0] = 1;
    block = NULL;
  }
}

static void fill_caches(size_t wanted) {
  void* volatile freed[most_blocks];
  for (size_t size = 1100; size < 256 << 10; size *= 3) {
    for (size_t index = 0; index < wanted; ++index) freed[index] = malloc(size + 16 * index);
    for (size_t index = 0; index < wanted; ++index) free(freed[index]);
  }
}

// The allocator's frames have left addresses on the stack.
__attribute__((noinline)) static void wipe_stack(void) {
  volatile char frames[16384];
  for (size_t index = 0; index < sizeof frames; ++index) frames[index] = 0;
}

static void say(const char* line) {
  if (write(STDOUT_FILENO, line, strlen(line)) < 0) abort();
}

static int read_line(char* line, size_t room) {
  for (size_t length = 0; length + 1 < room && read(STDIN_FILENO, &line[length], 1) == 1;) {
    line[++length] = '\0';
    if (line[length - 1] == '\n') return 1;
  }
  return 0;
}

// It makes no small block, so that glibc may have no main heap.
int main(void) {
  say("ready\n");
  for (char line[64]; read_line(line, sizeof line);) {
    char* rest = strchr(line, ' ');
    const size_t first = strtoul(rest, &rest, 10);
    const size_t second = strtoul(rest, NULL, 10);
    if (line[0] == 'm') {
      blocks[count] = make(first, second);
      ++count;
    }
    if (line[0] == 'r') resize_each(first, second);
    if (line[0] == 'l') lose(first);
    if (line[0] == 'c') fill_caches(first);
    size_t bytes = 0;
    for (size_t index = 0; index < count; ++index) bytes += malloc_usable_size(blocks[index]);
    wipe_stack();
    if (snprintf(line, sizeof line, "done %zu %zu\n", count, bytes) < 0) abort();
    say(line);
  }
  return 0;
}
