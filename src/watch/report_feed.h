#pragma once

#include <functional>
#include <optional>

#include "base/clock.h"
#include "watch/background_job.h"
#include "watch/spectator.h"

namespace heapspy {

// One report after another, about each second, or more rarely if they take long to make.
class ReportFeed {
 public:
  // Applies the user's suppressions and the like, in the background.
  using Prepare = std::function<void(Report&)>;

  ReportFeed(Detail detail, Prepare prepare) : detail_(detail), prepare_(std::move(prepare)) {}

  // Set when a new one is ready.
  std::optional<Report> poll(RunningWatch& watch);
  void hurry() { next_ = Deadline(Seconds::zero()); }
  void stop() { job_.reset(); }

 private:
  Detail detail_;
  Prepare prepare_;
  std::optional<BackgroundJob> job_;
  Stopwatch making_;
  Deadline next_{Seconds(0.2)};
};

}  // namespace heapspy
