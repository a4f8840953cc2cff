// "run N" uses every form of new and delete, and whichever allocators' own calls are linked in.
// Each site allocates some blocks of 256 bytes, and keeps one.

#include <new>

#include "processor.h"
#include "target.h"

extern "C" {
[[gnu::weak]] void* mallocx(std::size_t, int);
[[gnu::weak]] void* rallocx(void*, std::size_t, int);
[[gnu::weak]] void dallocx(void*, int);
[[gnu::weak]] void sdallocx(void*, std::size_t, int);
[[gnu::weak]] void* je_malloc(std::size_t);
[[gnu::weak]] void je_free(void*);
[[gnu::weak]] void* tc_malloc(std::size_t);
[[gnu::weak]] void tc_free_sized(void*, std::size_t);
[[gnu::weak]] void* mi_malloc(std::size_t);
[[gnu::weak]] void* mi_zalloc_aligned(std::size_t, std::size_t);
[[gnu::weak]] char* mi_strdup(const char*);
[[gnu::weak]] void mi_free(void*);
}

namespace {
constexpr std::size_t size = 256;
constexpr std::align_val_t alignment{128};
}  // namespace

// 13 blocks.
SITE void operators() {
  operator delete(used(operator new(size)));
  operator delete(used(operator new(size)), size);
  operator delete(used(operator new(size, std::nothrow)), std::nothrow);
  operator delete(used(operator new(size, alignment)), alignment);
  operator delete(used(operator new(size, alignment)), size, alignment);
  operator delete(used(operator new(size, alignment, std::nothrow)), alignment, std::nothrow);
  operator delete[](used(operator new[](size)));
  operator delete[](used(operator new[](size)), size);
  operator delete[](used(operator new[](size, std::nothrow)), std::nothrow);
  operator delete[](used(operator new[](size, alignment)), alignment);
  operator delete[](used(operator new[](size, alignment)), size, alignment);
  operator delete[](used(operator new[](size, alignment, std::nothrow)), alignment, std::nothrow);
  require(reinterpret_cast<std::uintptr_t>(used(operator new(size, alignment))) % 128 == 0,
          "aligned");
}

// 6 blocks.
SITE void standard() {
  void* block = nullptr;
  require(posix_memalign(&block, 16, size) == 0, "posix_memalign");
  std::free(block);
  std::free(used(std::calloc(4, size / 4)));
  std::free(used(std::aligned_alloc(64, size)));
  std::free(used(std::realloc(used(std::realloc(used<void*>(nullptr), size)), size)));
  used(std::malloc(size));
}

// 4 blocks.
SITE void own_calls() {
  if (mallocx != nullptr) {
    dallocx(rallocx(mallocx(size, 0), size, 0), 0);
    sdallocx(mallocx(size, 0), size, 0);
    used(mallocx(size, 0));
  } else if (je_malloc != nullptr) {
    for (int count = 0; count < 3; ++count) je_free(je_malloc(size));
    used(je_malloc(size));
  } else if (tc_malloc != nullptr) {
    for (int count = 0; count < 3; ++count) tc_free_sized(tc_malloc(size), size);
    used(tc_malloc(size));
  } else if (mi_malloc != nullptr) {
    std::array<char, size> text{};
    text.fill('x');
    text.back() = '\0';
    mi_free(mi_strdup(text.data()));
    mi_free(mi_zalloc_aligned(size, 64));
    mi_free(mi_malloc(size));
    used(mi_malloc(size));
  }
}

SITE void large_block() {
  used(std::malloc(40 << 20));
}

SITE bool catches_bad_alloc() {
  try {
    operator delete(used(operator new(used(impossible_size(50)))));
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

int main() {
  serve([](Command command) {
    for (long round = 0; round < command.number; ++round) operators(), standard(), own_calls();
    if (command.word == "large") large_block();
    say("done", command.word == "throw" && catches_bad_alloc());
  });
}
