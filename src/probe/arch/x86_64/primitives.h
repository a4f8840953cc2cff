#pragma once

// What the stub needs of the processor. errno is never touched.

#include <array>
#include <cstddef>
#include <cstdint>

namespace heapspy::stub {

inline std::uint64_t ticks() {
  return __builtin_ia32_rdtsc();
}

inline std::uint64_t thread_pointer() {
  std::uint64_t pointer = 0;
  asm("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

inline void prefetch_to_write(const void* place) {
  asm("prefetchw (%0)" : : "r"(place));
}

inline void copy_memory(void* to, const void* from, std::size_t size) {
  // The instruction takes as long to start as these words take.
  constexpr std::size_t few = 256;
  for (; size <= few && size >= sizeof(std::uint64_t); size -= sizeof(std::uint64_t)) {
    __builtin_memcpy(to, from, sizeof(std::uint64_t));
    to = static_cast<char*>(to) + sizeof(std::uint64_t);
    from = static_cast<const char*>(from) + sizeof(std::uint64_t);
    asm volatile("" : : : "memory");  // Or the compiler would call memcpy.
  }
  if (size == 0) return;
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

inline long system_call(long call, const std::array<std::uint64_t, 6>& arguments) {
  // No function may be called once a register is in use.
  const auto [first, second, third, fourth, fifth, sixth] = arguments;
  register std::uint64_t r10 asm("r10") = fourth;
  register std::uint64_t r8 asm("r8") = fifth;
  register std::uint64_t r9 asm("r9") = sixth;
  asm volatile("syscall"
               : "+a"(call)
               : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return call;
}

}  // namespace heapspy::stub
