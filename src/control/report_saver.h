#pragma once

#include <functional>
#include <optional>
#include <string>

#include "control/event_loop.h"

namespace heapspy {

// Saves the report so far: at a period, at SIGUSR1, and when it is asked to.
class ReportSaver final : public WatchObserver {
 public:
  // Runs in the background, and returns the name of the file.
  using Save = std::function<std::string(Report&)>;

  ReportSaver(EventLoop& loop, Save save, std::optional<Seconds> period)
      : loop_(loop), save_(std::move(save)), period_(period.value_or(Seconds::max())) {}

  void request() { is_requested_ = true; }

  void begin() override { next_ = Deadline(period_); }
  void take_turn(WatchSource& source) override;

 private:
  EventLoop& loop_;
  Save save_;
  Seconds period_;
  Deadline next_{period_};
  bool is_requested_ = false;
  bool is_saving_ = false;
};

}  // namespace heapspy
