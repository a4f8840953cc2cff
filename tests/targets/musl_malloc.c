// With the allocator's objects from musl's archive, this makes a library that can be preloaded into
// a program that uses glibc. It stands in for the parts of musl that they need.

#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HIDDEN __attribute__((visibility("hidden")))

static size_t no_auxiliary_vector[2];
HIDDEN struct {
  char flags[3];
  signed char needs_locks;
  int other_threads;
  size_t* auxiliary_vector;
} __libc = {{1, 1, 0}, 1, 1, no_auxiliary_vector};
HIDDEN int __malloc_replaced;
HIDDEN int __aligned_alloc_replaced;

HIDDEN void* __libc_malloc_impl(size_t size);
HIDDEN void* __libc_realloc(void* block, size_t size);
HIDDEN void __libc_free(void* block);

// heapspy knows musl by this part of its loader.
void __dls3(void) {}

HIDDEN int* ___errno_location(void) {
  return &errno;
}
HIDDEN void* __mmap(void* start, size_t size, int access, int flags, int file, off_t offset) {
  return mmap(start, size, access, flags, file, offset);
}
HIDDEN int __munmap(void* start, size_t size) {
  return munmap(start, size);
}
HIDDEN void* __mremap(void* start, size_t size, size_t new_size, int flags) {
  return mremap(start, size, new_size, flags);
}
HIDDEN int __madvise(void* start, size_t size, int advice) {
  return madvise(start, size, advice);
}
HIDDEN int __mprotect(void* start, size_t size, int access) {
  return mprotect(start, size, access);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved.
void* malloc(size_t size) {
  return __libc_malloc_impl(size);
}
void free(void* block) {
  __libc_free(block);
}
void* realloc(void* block, size_t size) {
  return __libc_realloc(block, size);
}
void* calloc(size_t count, size_t size) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) return NULL;
  void* const block = __libc_malloc_impl(total);
  // A large block is a fresh mapping.
  return block != NULL && total < 128 << 10 ? memset(block, 0, total) : block;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
