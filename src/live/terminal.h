#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/clock.h"
#include "live/screen.h"

namespace heapspy {

// Has the whole terminal while it lives, and puts it back as it was even if heapspy crashes.
class Terminal {
 public:
  // Null unless heapspy is in the foreground of a terminal that can move its cursor.
  static std::unique_ptr<Terminal> take();
  // Whether heapspy is in the background of one.
  static bool is_anothers();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  static ScreenSize size();
  // Never waits. A change of size counts as a key.
  static std::optional<Key> read_key();
  // A signal ends the wait too. False if the terminal has gone.
  static bool await_key(Seconds patience);
  // False if the terminal is not ready for more, and nothing was drawn.
  bool draw(std::span<const Line> lines) const;

 private:
  Terminal();

  bool has_colour_ = false;
};

}  // namespace heapspy
