#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace heapspy {

// Messages on standard error. They are dropped rather than waited for: with trap breakpoints, a
// heapspy that is blocked on a full pipe would hold up the target.
class Console {
 public:
  enum class Voice : std::uint8_t { normal, silent };

  explicit Console(Voice voice = Voice::normal);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_progress(); }

  // While something else has the terminal, it gets the messages instead. Empty to end that.
  void divert(std::function<void(std::string_view message, bool is_progress)> receiver) {
    receiver_ = std::move(receiver);
  }
  void fall_silent() {
    voice_ = Voice::silent;
    receiver_ = {};
  }

  void say(std::string_view message);

  bool wants_progress() const { return next_progress_.passed(); }
  // On a terminal each replaces the last. Elsewhere they come ever more rarely.
  void show_progress(std::string_view message);
  void clear_progress();
  // Soon again, for a new stage of the work.
  void restart_progress();

 private:
  void emit(const std::string& text) const;

  Voice voice_;
  std::function<void(std::string_view, bool)> receiver_;
  bool is_terminal_;
  bool progress_shown_ = false;
  Seconds period_{1};
  Deadline next_progress_{period_};
};

}  // namespace heapspy
