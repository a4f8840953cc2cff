#include "probe/allocators.h"

#include <array>

namespace heapspy {

std::span<const AllocatorFunction> standard_functions() {
  static constexpr auto functions = std::to_array<AllocatorFunction>({
      {"malloc", {.size = 1}},
      {"free", {.pointer = 1}},
      {"calloc", {.size = 2, .count = 1}},
      {"realloc", {.size = 2, .pointer = 1, .nests = true}},
      {"posix_memalign", {.size = 3, .output = 1, .nests = true}},
      {"aligned_alloc", {.size = 2, .nests = true}},
      {"memalign", {.size = 2, .nests = true}},
      {"valloc", {.size = 1, .nests = true}},
      {"pvalloc", {.size = 1, .nests = true}},
  });
  return functions;
}

std::span<const Allocator> known_allocators() {
  static constexpr auto allocators = std::to_array<Allocator>({
      {"glibc", "__libc_malloc"},
  });
  return allocators;
}

}  // namespace heapspy
