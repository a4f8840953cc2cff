#pragma once

#include <optional>
#include <span>
#include <string>

#include "attach/stopped_thread.h"
#include "base/descriptor.h"
#include "base/ids.h"

namespace heapspy {

// The program that heapspy runs. It waits before its exec until a fork of heapspy has attached, and
// never starts if none does.
class ChildProcess {
 public:
  explicit ChildProcess(std::span<const std::string> command);

  Pid pid() const { return pid_; }

  // For that fork. Throws a TargetError.
  StoppedThread seize_and_release();
  // For the heapspy that made this, after that fork has been made.
  void leave_to_fork() { go_.input = {}; }
  // Throws a UsageError if it has ended because its exec failed.
  void check_exec();

  // As a shell gives it: 128 + N for signal N. Empty while it runs.
  std::optional<int> exit_status();
  // The signal that has ended it, once `exit_status` has seen that. Otherwise 0.
  int fatal_signal() const { return signal_; }

 private:
  std::string name_;
  Pipe go_ = Pipe::create();
  Pipe error_ = Pipe::create();
  Pid pid_{};
  std::optional<int> status_;
  int signal_ = 0;
};

// Waits for a child to end, and gives its status in the same way.
int collect_child(Pid pid);

}  // namespace heapspy
