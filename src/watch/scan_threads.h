#pragma once

#include <optional>

#include "attach/process.h"
#include "scan/crew.h"
#include "watch/options.h"

namespace heapspy {

// How many threads a scan may use beside a process that keeps so many processors busy.
std::size_t threads_beside(double usable, double busy);

// Gives a scan its helpers: as many as --jobs says, or else for the processors that the process is
// not using.
class ScanThreads {
 public:
  // `process` is null for a core file.
  ScanThreads(Crew& crew, const WatchOptions& options, std::uint64_t bytes, const Process* process);

  // Called often by the scan's own thread, since the process may become busy.
  void adjust();

 private:
  Crew& crew_;
  const Process* process_ = nullptr;  // Null unless the number follows its load.
  double usable_ = 1;
  Stopwatch period_;
  Seconds period_length_{0.02};
  Seconds processor_time_{};
};

}  // namespace heapspy
