#pragma once

#include <functional>
#include <optional>

#include "watch/live_process.h"

namespace heapspy {

// Measures, and says when to do so again for that to take a hundredth of the processor's time.
Deadline paced(Seconds shortest_wait, const std::function<void()>& measure);

// Reads the size of a process, and the pages of its large blocks, as often as they call for. A
// process that races to a new height may be killed at any moment, and its last readings then stand
// for its end. None of this takes any of the process's own time.
class SizePolls {
 public:
  explicit SizePolls(LiveProcess& live) : live_(live) {}

  // The longest that the watch may sleep.
  Seconds period() const;
  bool is_due() const { return next_size_.passed(); }
  void poll(Seconds now);
  // How much the process has just grown by, while it goes on growing quickly.
  std::optional<std::uint64_t> surge() const;

 private:
  void follow_surge(Seconds now, std::uint64_t size_before, bool is_at_new_height);

  LiveProcess& live_;
  bool is_racing_ = false;
  struct Surge {
    std::uint64_t from = 0;
    Seconds until{};
  };
  std::optional<Surge> surge_;
  Seconds time_in_surges_{};
  Seconds last_poll_{};
  std::uint64_t grown_at_last_pages_ = 0;
  Deadline next_size_{period()};
  Deadline next_pages_{Seconds::zero()};
  Deadline soonest_pages_{Seconds::zero()};
};

}  // namespace heapspy
