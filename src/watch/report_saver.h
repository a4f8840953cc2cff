#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/clock.h"
#include "watch/background_job.h"
#include "watch/console.h"
#include "watch/spectator.h"

namespace heapspy {

// Saves the report so far: at a period, at SIGUSR1, and when it is asked to.
class ReportSaver final : public Spectator {
 public:
  // Runs in the background, and returns what there is to say.
  using Save = std::function<std::string(Report)>;

  ReportSaver(Save save, std::optional<Seconds> period, Console& console)
      : save_(std::move(save)), period_(period), console_(console) {}

  void request() { is_requested_ = true; }

  void begin() override { next_ = Deadline(period_.value_or(Seconds::max())); }
  void take_turn(RunningWatch& watch) override;
  void end() override { job_.reset(); }

 private:
  Save save_;
  std::optional<Seconds> period_;
  Console& console_;
  Deadline next_{Seconds::max()};
  bool is_requested_ = false;
  bool tells_of_success_ = false;
  std::optional<BackgroundJob> job_;
};

}  // namespace heapspy
