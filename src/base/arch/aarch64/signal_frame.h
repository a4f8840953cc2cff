#pragma once

#include <sys/ucontext.h>

#include <csignal>
#include <cstddef>

#include "base_arch/registers.h"

namespace heapspy {

// What the kernel puts on the stack for a handler. Above it lies a copy of x29 and x30.
struct SignalFrame {
  siginfo_t info;
  ucontext_t context;

  static constexpr std::size_t offset_of(Registers::Number number) {
    return offsetof(SignalFrame, context.uc_mcontext.regs) + word_size * number;
  }
};

}  // namespace heapspy
