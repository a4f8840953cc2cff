#pragma once

#include <optional>
#include <string>
#include <variant>

#include "attach/child_process.h"
#include "base/descriptor.h"
#include "report/report.h"
#include "watch/options.h"

namespace heapspy {

// A forked heapspy that watches one process. It detaches if its parent dies.
class WatcherProcess {
 public:
  // The report, or why there is none.
  using Outcome = std::variant<Report, std::string>;

  explicit WatcherProcess(const WatchOptions& options);

  // Returns when it has attached, or has failed to.
  bool await_attach() const;
  void ask_to_finish() const;
  void ask_for_report() const;
  // Empty if it has ended meanwhile.
  std::optional<Report> await_report() const;
  // Empty while it runs.
  std::optional<Outcome> take_outcome();

 private:
  int work(const WatchOptions& options, Pid parent);

  bool await_news() const;

  Descriptor result_;
  Descriptor interim_;
  Pipe news_ = Pipe::create();  // A byte when it has attached, and for each interim report.
  ChildProcess child_;
};

}  // namespace heapspy
