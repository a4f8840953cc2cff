#pragma once

#include <stdexcept>
#include <string>

namespace heapspy {

// Bad usage, or a file that cannot be read or written.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The target cannot be inspected.
class TargetError : public std::runtime_error {
 public:
  TargetError(const std::string& cause, const std::string& remedy)
      : std::runtime_error(remedy.empty() ? cause : cause + "; " + remedy) {}
};

// The target, or the thread being worked on, exited or called exec in the middle of a step.
class TargetGone : public TargetError {
 public:
  TargetGone() : TargetError("the process exited or started another program", "") {}
};

std::string errno_text(int code);

}  // namespace heapspy
