#pragma once

#include <functional>
#include <optional>
#include <string>

#include "attach/child_process.h"
#include "base/descriptor.h"

namespace heapspy {

// Work in a forked copy of heapspy, so that the watch neither waits for it nor shares its fate.
class BackgroundJob {
 public:
  struct Outcome {
    bool succeeded = false;
    std::string text;  // What it returned, or why it failed.
  };

  explicit BackgroundJob(const std::function<std::string()>& work);
  BackgroundJob(const BackgroundJob&) = delete;
  BackgroundJob& operator=(const BackgroundJob&) = delete;
  // Asks it to hurry, and waits.
  ~BackgroundJob();

  // Empty while it runs.
  std::optional<Outcome> poll();

 private:
  int run(const std::function<std::string()>& work) const;
  bool await_end(int milliseconds) const;

  Descriptor result_;
  // Its end is told by this pipe, since trap breakpoints collect every child.
  Pipe alive_ = Pipe::create();
  ChildProcess child_;
};

}  // namespace heapspy
