#include "control/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/text.h"

namespace heapspy {
namespace {

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

}  // namespace

Console::Console(Voice voice) : voice_(voice) {
  const char* const terminal = std::getenv("TERM");
  is_terminal_ =
      isatty(STDERR_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

void Console::say(std::string_view message) {
  if (receiver_) {
    receiver_(message, false);
    return;
  }
  clear_progress();
  emit("heapspy: " + printable(message) + "\n");
}

void Console::show_progress(std::string_view message) {
  if (receiver_) {
    receiver_(message, true);
  } else if (is_terminal_) {
    emit("\r\x1b[K" + ("heapspy: " + printable(message)).substr(0, terminal_width() - 1));
    progress_shown_ = true;
  } else {
    say(message);
    period_ = std::min(period_ * 2, Seconds(600));
  }
  next_progress_ = Deadline(period_);
}

void Console::clear_progress() {
  if (std::exchange(progress_shown_, false)) emit("\r\x1b[K");
}

void Console::emit(const std::string& text) const {
  pollfd stream{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
  if (voice_ == Voice::silent || poll(&stream, 1, 0) != 1 || stream.revents != POLLOUT) return;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void Console::restart_progress() {
  clear_progress();
  period_ = Seconds(1);
  next_progress_ = Deadline(period_ / 4);
}

}  // namespace heapspy
