#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/ids.h"

namespace heapspy {

// A process that heapspy started, and has to collect.
class ChildProcess {
 public:
  // Forks. The child exits with what `body` returns.
  explicit ChildProcess(const std::function<int()>& body);

  // Starts a program and leaves it stopped, as by SIGSTOP, when the C library is loaded and has
  // set up thread-local storage, which is before any allocation. Throws a UsageError if it cannot
  // be run.
  static ChildProcess launch_stopped(std::span<const std::string> command);

  Pid pid() const { return pid_; }
  void send(int signal) const;

  // As a shell gives it: 128 + N for signal N. Empty while it runs.
  std::optional<int> exit_status();

 private:
  void stop_at_thread_pointer(const std::string& name);

  Pid pid_{};
  std::optional<int> status_;
};

// Waits for a child to end, and gives its status in the same way.
int collect_child(Pid pid);

}  // namespace heapspy
