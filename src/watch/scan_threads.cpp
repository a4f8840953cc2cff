#include "watch/scan_threads.h"

#include <algorithm>
#include <cmath>

#include "attach/processor_limit.h"

namespace heapspy {

std::size_t threads_beside(double usable, double busy) {
  // A process that is short of processors shows less than it wants, so its share is rounded up.
  constexpr double as_good_as_idle = 0.1;
  return static_cast<std::size_t>(std::max(1.0, usable - std::ceil(busy - as_good_as_idle)));
}

ScanThreads::ScanThreads(Crew& crew, const WatchOptions& options, std::uint64_t bytes,
                         const Process* process)
    : crew_(crew) {
  constexpr std::uint64_t worth_helpers = 32 << 20;
  // More would mostly wait for the steps that one thread takes.
  constexpr double most_by_default = 8;
  if (options.scan.jobs) {
    crew.hire(*options.scan.jobs);
  } else if (bytes >= worth_helpers && options.wants_report) {
    usable_ = usable_processors();
    process_ = process;
    if (process != nullptr) {
      crew.allow(1);
      processor_time_ = process->processor_time().value_or(Seconds());
    }
    crew.hire(static_cast<std::size_t>(std::min(usable_, most_by_default)));
  }
}

void ScanThreads::adjust() {
  if (process_ == nullptr || period_.elapsed() < period_length_) return;
  const Seconds time = process_->processor_time().value_or(processor_time_);
  crew_.allow(threads_beside(usable_, (time - processor_time_) / period_.elapsed()));
  processor_time_ = time;
  period_ = {};
  period_length_ = Seconds(0.1);
}

}  // namespace heapspy
