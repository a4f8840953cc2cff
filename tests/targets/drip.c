// Preloaded into a server, this loses a block of 777 bytes at each of its first DRIP writes.

#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static atomic_long left;

__attribute__((constructor)) static void start(void) {
  const char* count = getenv("DRIP");
  left = count != NULL ? strtol(count, NULL, 10) : 0;
}

__attribute__((noinline, used)) static void drip(void) {
  if (atomic_fetch_sub(&left, 1) <= 0) return;
  void* block = calloc(1, 777);
  __asm__ volatile("" : "+r"(block) : : "memory");
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved.
ssize_t write(int file, const void* bytes, size_t count) {
  drip();
  return syscall(SYS_write, file, bytes, count);
}

ssize_t writev(int file, const struct iovec* parts, int count) {
  drip();
  return syscall(SYS_writev, file, parts, count);
}

ssize_t send(int file, const void* bytes, size_t count, int flags) {
  drip();
  return syscall(SYS_sendto, file, bytes, count, flags, NULL, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
