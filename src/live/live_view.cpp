#include "live/live_view.h"

#include <string_view>

#include "watch/signals.h"

namespace heapspy {

void LiveView::begin() {
  terminal_ = Terminal::take();
  if (!terminal_) return;
  console_.divert([this](std::string_view message, bool is_progress) {
    if (!is_progress || is_scanning_) tell(message);
    if (!is_progress && std::exchange(is_scanning_, false)) feed_.hurry();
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

void LiveView::obey(Key key, RunningWatch& watch) {
  status_.clear();
  is_stale_ = true;
  browser_.press(key);
  if (key == Key::quit) request_finish();
  if (key == Key::save) saver_.request();
  if (key != Key::scan) return;
  is_scanning_ = true;
  tell(watch.scan());
}

void LiveView::take_turn(RunningWatch& watch) {
  if (!terminal_) return;
  constexpr int most_keys = 64;
  for (int count = 0; count < most_keys; ++count) {
    const auto key = Terminal::read_key();
    if (!key) break;
    obey(*key, watch);
  }
  if (auto report = feed_.poll(watch)) {
    browser_.show(std::move(*report));
    is_stale_ = true;
  }
  if (is_stale_) draw();
}

}  // namespace heapspy
