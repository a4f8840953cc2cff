#include "live/live_view.h"

#include "control/signals.h"
#include "report/packed.h"

namespace heapspy {

void LiveView::begin() {
  terminal_ = Terminal::take();
  if (!terminal_) return;
  console_.divert([this](std::string_view message, bool is_progress) {
    if (!is_progress || is_scanning_) tell(message);
    if (!is_progress && std::exchange(is_scanning_, false) && next_report_)
      next_report_.emplace(Seconds::zero());
  });
  draw();
}

void LiveView::suspend() {
  console_.divert({});
  terminal_.reset();
}

void LiveView::tell(std::string_view status) {
  status_ = status;
  draw();
}

void LiveView::draw() {
  is_stale_ = !terminal_->draw(browser_.lay_out(Terminal::size(), status_));
}

void LiveView::obey(Key key, WatchSource& source) {
  status_.clear();
  is_stale_ = true;
  browser_.press(key);
  if (key == Key::quit) request_finish();
  if (key == Key::save) saver_.request();
  if (key != Key::scan) return;
  is_scanning_ = true;
  tell("scanning");
  source.scan();
}

void LiveView::ask_for_report(WatchSource& source) {
  constexpr Seconds period{1};
  next_report_.reset();
  const auto show = [this, &source, next = Deadline(period)](const Message& end) {
    next_report_ = next;
    if (end.kind == Message::Kind::failure) {
      console_.say("no report so far: " + end.text);
      return;
    }
    Report report = unpack(end.text);
    source.remember_names(report);
    browser_.show(std::move(report));
    is_stale_ = true;
  };
  loop_.schedule({Detail::largest_sites, [](Report& report) { return pack(report); }, show});
}

void LiveView::take_turn(WatchSource& source) {
  if (!terminal_) return;
  constexpr int most_keys = 64;
  for (int count = 0; count < most_keys; ++count) {
    const auto key = Terminal::read_key();
    if (!key) break;
    obey(*key, source);
  }
  if (next_report_ && next_report_->passed()) ask_for_report(source);
  if (is_stale_) draw();
}

}  // namespace heapspy
