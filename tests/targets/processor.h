#pragma once

// What the targets need to do in each processor's own way:
//   address_bits       the part of a pointer that leaves no room for a tag
//   interrupted_pc     in a signal handler's context
//   trap               and how far its handler has to move the pc on
//   spin               keeps values in every place that a debugger might disturb, and checks them
//   give_back_keeping  calls give_back(block) with a value in registers that the ABI does not keep

#include <ucontext.h>

#include <cstddef>

#if defined(__x86_64__)
#include "arch/x86_64.h"
#elif defined(__aarch64__)
#include "arch/aarch64.h"
#else
#include "arch/arm.h"
#endif

// Two to that power, or with 32 bits another size that no allocator can give.
constexpr std::size_t impossible_size(int power) {
  return sizeof(std::size_t) == 8 ? std::size_t{1} << power : std::size_t{3} << 30;
}
