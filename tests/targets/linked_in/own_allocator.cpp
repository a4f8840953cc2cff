// A program with a small allocator linked in. Macros choose its entry points. In each round of
// "run N", `churns` frees two blocks and `leaks` keeps one.

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "../processor.h"
#include "../target.h"

#define ENTRY extern "C" [[gnu::noipa]]

namespace {

constexpr std::size_t size = 256;
constexpr std::size_t header = 16;

// Never reuses memory, and maps more every few blocks.
[[gnu::noipa]] void* take(std::size_t bytes) {
  constexpr std::size_t step = 4096;
  static char* next;
  static std::size_t left;
  if (bytes > 1 << 20) return nullptr;
  const std::size_t needed = (bytes + header - 1) / header * header + header;
  if (needed > left) {
    left = needed + step;
    next = static_cast<char*>(
        mmap(nullptr, left, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }
  left -= needed;
  next += needed;
  return next - needed;
}

[[gnu::noipa]] void give_back(void* block) {
  used(block);
}

}  // namespace

#ifdef LIKE_RUSTS

ENTRY void* mi_malloc_aligned(std::size_t bytes, std::size_t /*alignment*/) {
  return take(bytes);
}
ENTRY void mi_free(void* block) {
  give_back(block);
}

SITE void churns() {
  for (int count = 0; count < 2; ++count) mi_free(mi_malloc_aligned(size, header));
}
SITE void leaks() {
  used(mi_malloc_aligned(size, header));
}

#else

ENTRY void* malloc(std::size_t bytes) noexcept {
  return take(bytes);
}
ENTRY void free(void* block) noexcept {
  give_back(block);
}
ENTRY void sdallocx(void* block, std::size_t /*size*/, int /*flags*/) {
  give_back(block);
}

#ifndef WRAPS_MALLOC
extern "C" [[gnu::alias("malloc"), gnu::copy(malloc)]] void* __libc_malloc(std::size_t) noexcept;
#endif
#ifdef LIKE_GOOGLES
extern "C" [[gnu::alias("malloc"), gnu::copy(malloc)]] void* TCMallocInternalMalloc(
    std::size_t) noexcept;
#endif

#ifdef WRAPS_MALLOC
[[gnu::noipa]] void* operator new(std::size_t bytes) {
  return static_cast<char*>(malloc(bytes + header)) + header;
}
[[gnu::always_inline]] inline void operator delete(void* block, std::size_t /*size*/) noexcept {
  free(static_cast<char*>(used(block)) - header);
}
#else
[[gnu::noipa]] void* operator new(std::size_t bytes) {
  if (void* const block = take(bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::noipa]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  give_back(block);
}
#endif

#ifndef LACKS_NOTHROW
[[gnu::noipa]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  // Through a pointer, so that its code does not give the call away.
  try {
    return used(static_cast<void* (*)(std::size_t)>(operator new))(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
#endif

SITE void churns() {
  operator delete(used(operator new(size)), size);
  sdallocx(used(malloc(size)), size, 0);
}
SITE void leaks() {
  used(operator new(size));
}

#endif

SITE bool catches_bad_alloc() {
  try {
    used(operator new(used(impossible_size(50))));
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

int main() {
  serve([](Command command) {
    for (long round = 0; round < command.number; ++round) churns(), leaks();
    say("done", command.word == "throw" && catches_bad_alloc());
  });
}
