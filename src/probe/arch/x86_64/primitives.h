#pragma once

// What the stub needs of the processor and the kernel, with no C library. errno is never touched.

#include <asm/unistd.h>
#include <linux/futex.h>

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

inline void copy_memory(void* to, const void* from, std::size_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// Reads the process's own memory with no risk of a fault. Returns how much it got.
inline std::size_t copy_carefully(std::uint32_t own_pid, void* to, std::uint64_t from,
                                  std::size_t size) {
  const std::array<std::uint64_t, 4> places = {reinterpret_cast<std::uint64_t>(to), size, from,
                                               size};
  long result = __NR_process_vm_readv;
  register const void* source asm("r10") = &places[2];
  register long source_count asm("r8") = 1;
  register long flags asm("r9") = 0;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(own_pid), "S"(places.data()), "d"(1L), "r"(source), "r"(source_count),
                 "r"(flags)
               : "rcx", "r11", "memory");
  return result > 0 ? result : 0;
}

inline long futex(std::uint32_t& word, long operation, long value, const void* timeout) {
  long number = __NR_futex;
  register const void* fourth asm("r10") = timeout;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(&word), "S"(operation), "d"(value), "r"(fourth)
               : "rcx", "r11", "memory");
  return number;
}

// For less than a second. Returns early if the word is not `expected`, or a signal is caught.
inline void sleep_on(std::uint32_t& word, std::uint32_t expected, std::uint64_t microseconds) {
  const std::array<std::uint64_t, 2> timeout = {0, microseconds * 1000};
  futex(word, FUTEX_WAIT, expected, timeout.data());
}

// Returns how many were woken.
inline long wake(std::uint32_t& word, long count = INT32_MAX) {
  return futex(word, FUTEX_WAKE, count, nullptr);
}

}  // namespace heapspy::stub
