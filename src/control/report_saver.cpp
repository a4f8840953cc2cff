#include "control/report_saver.h"

#include <utility>

#include "control/signals.h"

namespace heapspy {

void ReportSaver::take_turn(WatchSource& /*source*/) {
  is_requested_ |= take_save_request();
  if (is_saving_ || (!is_requested_ && !next_.passed())) return;
  is_saving_ = true;
  begin();
  const auto tell = [this, was_asked = std::exchange(is_requested_, false)](const Message& end) {
    is_saving_ = false;
    if (end.kind == Message::Kind::failure) {
      loop_.console().say("nothing was saved: " + end.text);
    } else if (was_asked) {
      loop_.console().say("saved " + end.text);
    }
  };
  loop_.schedule({.use = save_, .done = tell});
}

}  // namespace heapspy
