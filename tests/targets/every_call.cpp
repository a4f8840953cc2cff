// Makes every kind of allocator call, each from a function of its own, once for each command.

#include <malloc.h>

#include "processor.h"
#include "target.h"

namespace {

std::size_t huge() {
  return used(impossible_size(62));
}

void* from_before;
void* resized_from_before;

}  // namespace

SITE void plain() {
  used(std::malloc(100));
}
SITE void empty() {
  used(std::malloc(used(0)));
}
SITE void large() {
  used(std::malloc(3 << 20));
}
SITE void freed() {
  std::free(used(std::malloc(50)));
  std::free(used<void*>(nullptr));
}
SITE void zeroed() {
  used(std::calloc(7, 30));
}
SITE void failing() {
  void* block = nullptr;
  require(used(std::malloc(huge())) == nullptr, "malloc fails");
  require(used(std::calloc(huge(), 8)) == nullptr, "calloc overflows");
  require(used(std::calloc(huge() + 1, 4)) == nullptr, "calloc overflows to a small size");
  require(used(posix_memalign(&block, used(3), 10)) == EINVAL, "a bad alignment");
  require(used(std::aligned_alloc(64, huge())) == nullptr, "aligned_alloc fails");
}
SITE void from_null() {
  used(std::realloc(used<void*>(nullptr), 60));
}
SITE void* original(std::size_t size) {
  return used(std::malloc(size));
}
SITE void to_zero() {
  used(std::realloc(original(1), used(0)));
}
SITE void in_place() {
  void* const block = original(2000);
  const auto before = used(reinterpret_cast<std::uintptr_t>(block));
  require(reinterpret_cast<std::uintptr_t>(std::realloc(block, 1500)) == before, "stays");
}
SITE void moving() {
  void* const block = original(20);
  const auto before = used(reinterpret_cast<std::uintptr_t>(block));
  require(reinterpret_cast<std::uintptr_t>(std::realloc(block, 1 << 20)) != before, "moves");
}
SITE void failed_resize() {
  require(used(std::realloc(original(300), huge())) == nullptr, "realloc fails");
}
SITE void array() {
  used(reallocarray(nullptr, 9, 11));
}
SITE void posix_aligned() {
  void* block = nullptr;
  require(posix_memalign(&block, 8, 33) == 0 && posix_memalign(&block, 256, 44) == 0, "aligns");
  used(block);
}
SITE void aligned() {
  used(std::aligned_alloc(16, 48));
  used(std::aligned_alloc(128, 256));
  used(memalign(8, 5));
  used(memalign(512, 6));
}
SITE void paged() {
  used(valloc(10));
  used(pvalloc(20));
}
SITE void older() {
  std::free(from_before);
  from_before = nullptr;
  resized_from_before = used(std::realloc(resized_from_before, 900));
}

int main() {
  from_before = used(std::malloc(1000));
  resized_from_before = used(std::malloc(10));
  serve([](Command command) {
    for (long round = 0; round < command.number; ++round) {
      for (auto* call : {plain, empty, large, freed, zeroed, failing, from_null, to_zero, in_place,
                         moving, failed_resize, array, posix_aligned, aligned, paged, older}) {
        used(call)();
      }
    }
    say("done");
  });
}
