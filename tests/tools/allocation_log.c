// Preloaded, it writes each call of the allocator, with its return addresses, to the file that
// ALLOCATION_LOG names. It keeps no pointer in memory, where a scan would take it for a holder.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { most_frames = 14 };

// tests/support/allocation_log.py reads these. One without frames says that the block was freed.
struct Record {
  void* block;
  size_t size;
  void* frames[most_frames];
};

static int log_file = -1;
static _Thread_local bool is_unwinding __attribute__((tls_model("initial-exec")));

// The function that ours stands before. dlsym does not allocate when it succeeds.
#define NEXT(name)                                                      \
  ({                                                                    \
    static __typeof__(&(name)) next;                                    \
    if (next == NULL) next = (__typeof__(next))dlsym(RTLD_NEXT, #name); \
    next;                                                               \
  })

static void append(const struct Record* record) {
  if (write(log_file, record, sizeof *record) != sizeof *record) abort();
}

static void* note_allocated(void* block, size_t size) {
  if (log_file < 0 || block == NULL || is_unwinding) return block;
  struct Record record = {.block = block, .size = size};
  is_unwinding = true;
  backtrace(record.frames, most_frames);
  is_unwinding = false;
  append(&record);
  return block;
}

// Before the block is freed, so that another thread's next use of it comes later in the file.
static void note_freed(void* block) {
  if (log_file >= 0 && block != NULL) append(&(struct Record){.block = block});
}

static void stop_logging(void) {
  log_file = -1;
}

__attribute__((constructor)) static void start_logging(void) {
  const char* const path = getenv("ALLOCATION_LOG");
  if (path == NULL) return;
  log_file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
  if (log_file < 0) abort();
  // Children have heaps of their own.
  unsetenv("ALLOCATION_LOG");
  pthread_atfork(NULL, NULL, stop_logging);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.

// Daemons close all files that they did not open.
int close(int file) {
  return file >= 0 && file == log_file ? 0 : NEXT(close)(file);
}

void* malloc(size_t size) {
  return note_allocated(NEXT(malloc)(size), size);
}

void* calloc(size_t count, size_t size) {
  return note_allocated(NEXT(calloc)(count, size), count * size);
}

void* realloc(void* block, size_t size) {
  note_freed(block);
  return note_allocated(NEXT(realloc)(block, size), size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  return note_allocated(NEXT(aligned_alloc)(alignment, size), size);
}

int posix_memalign(void** block, size_t alignment, size_t size) {
  const int error = NEXT(posix_memalign)(block, alignment, size);
  if (error == 0) note_allocated(*block, size);
  return error;
}

void free(void* block) {
  note_freed(block);
  NEXT(free)(block);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// jemalloc's operators new and delete do not call malloc and free. These take their place.
void* new_object(size_t size) __asm__("_Znwm");
void* new_array(size_t size) __asm__("_Znam") __attribute__((alias("_Znwm")));
void delete_object(void* block) __asm__("_ZdlPv");
void delete_sized(void* block) __asm__("_ZdlPvm") __attribute__((alias("_ZdlPv")));
void delete_array(void* block) __asm__("_ZdaPv") __attribute__((alias("_ZdlPv")));
void delete_sized_array(void* block) __asm__("_ZdaPvm") __attribute__((alias("_ZdlPv")));

void* new_object(size_t size) {
  void* const block = malloc(size);
  if (block == NULL) abort();
  return block;
}

void delete_object(void* block) {
  free(block);
}
