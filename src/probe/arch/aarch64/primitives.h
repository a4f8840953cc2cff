#pragma once

// What the stub needs of the processor. errno is never touched.

#include <array>
#include <cstddef>
#include <cstdint>

namespace heapspy::stub {

inline std::uint64_t ticks() {
  std::uint64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
}

inline std::uint64_t thread_pointer() {
  return reinterpret_cast<std::uint64_t>(__builtin_thread_pointer());
}

inline void prefetch_to_write(const void* place) {
  __builtin_prefetch(place, 1);
}

// In whole words.
inline void copy_memory(void* to, const void* from, std::size_t size) {
  for (std::size_t index = 0; index < size / sizeof(std::uint64_t); ++index) {
    static_cast<std::uint64_t*>(to)[index] = static_cast<const std::uint64_t*>(from)[index];
    asm volatile("" : : : "memory");  // Or the compiler would call memcpy.
  }
}

inline long system_call(long call, const std::array<std::uint64_t, 6>& arguments) {
  // No function may be called once a register is in use.
  const auto [first, second, third, fourth, fifth, sixth] = arguments;
  register std::uint64_t x0 asm("x0") = first;
  register std::uint64_t x1 asm("x1") = second;
  register std::uint64_t x2 asm("x2") = third;
  register std::uint64_t x3 asm("x3") = fourth;
  register std::uint64_t x4 asm("x4") = fifth;
  register std::uint64_t x5 asm("x5") = sixth;
  register long x8 asm("x8") = call;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
               : "memory");
  return static_cast<long>(x0);
}

}  // namespace heapspy::stub
