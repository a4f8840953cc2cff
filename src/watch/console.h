#pragma once

#include <string_view>

#include "base/clock.h"

namespace heapspy {

// Messages on standard error. They are dropped rather than waited for: with trap breakpoints, a
// heapspy that is blocked on a full pipe would hold up the target.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_progress(); }

  void say(std::string_view message);

  bool wants_progress() const { return next_progress_.passed(); }
  // On a terminal each replaces the last. Elsewhere they come ever more rarely.
  void show_progress(std::string_view message);
  void clear_progress();

 private:
  bool is_terminal_;
  bool progress_shown_ = false;
  Seconds period_{1};
  Deadline next_progress_{period_};
};

}  // namespace heapspy
