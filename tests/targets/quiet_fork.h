#pragma once

#include "target.h"

// From 2.41, glibc blocks signals while it forks. The SIGCHLD of a child that exits meanwhile is
// then not ignored, and interrupts another thread's call, with or without heapspy. These children
// wait until that is over. One thread uses it.
class QuietFork {
 public:
  QuietFork() noexcept { require(pipe(ends_.data()) == 0, "pipe"); }

  pid_t operator()() const {
    const pid_t child = fork();
    char byte = 0;
    require((child == 0 ? read(ends_[0], &byte, 1) : write(ends_[1], &byte, 1)) == 1, "fork");
    return child;
  }

 private:
  std::array<int, 2> ends_{};
};

inline const QuietFork fork_quietly;
