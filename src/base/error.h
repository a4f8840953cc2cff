#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace heapspy {

// Bad usage, or a file that cannot be read or written.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The target cannot be inspected.
class TargetError : public std::runtime_error {
 public:
  // `code` is the errno of the call that failed, if one did.
  TargetError(const std::string& cause, const std::string& remedy, int code = 0)
      : std::runtime_error(remedy.empty() ? cause : cause + "; " + remedy),
        cause_length_(cause.size()),
        remedy_length_(remedy.size()),
        code_(code) {}

  std::string_view cause() const { return {what(), cause_length_}; }
  std::string_view remedy() const {
    return {what() + cause_length_ + (remedy_length_ != 0 ? 2 : 0), remedy_length_};
  }
  int code() const { return code_; }

 private:
  // Parts of what(), so that copying cannot throw.
  std::size_t cause_length_;
  std::size_t remedy_length_;
  int code_;
};

// The target, or the thread being worked on, exited or called exec in the middle of a step.
class TargetGone : public TargetError {
 public:
  TargetGone() : TargetError("the process exited or started another program", "") {}
};

std::string errno_text(int code);
// For an exception that only a fault of heapspy's own can cause.
std::string describe_bug(const std::exception& error);

}  // namespace heapspy
