#include "control/worker.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/units.h"
#include "control/signals.h"

namespace heapspy {

Seconds child_patience() {
  const char* const setting = std::getenv("HEAPSPY_PATIENCE");
  return parse_duration(setting != nullptr ? setting : "").value_or(Seconds(120));
}

Worker::Worker(CollectChild collect, const std::function<std::string(Channel&)>& body)
    : collect_(collect) {
  auto [ours, theirs] = Channel::create();
  const pid_t child = fork();
  if (child < 0) throw TargetError("heapspy cannot fork: " + errno_text(errno), "");
  if (child > 0) {
    pid_ = Pid{child};
    channel_ = std::move(ours);
    return;
  }
  ours = Channel(Descriptor());
  disown_signals();
  try {
    _exit(theirs.send(Message::Kind::result, body(theirs)) ? 0 : 1);
  } catch (const std::exception& error) {
    theirs.send(Message::Kind::failure, error.what());
  }
  _exit(1);
}

Worker::~Worker() {
  if (!is_done_ && !send_signal(SIGTERM)) return;
  while (pid_ && deadline_ && !is_done_) poll(Seconds(0.1));
  if (pid_) collect_(*pid_);
}

void Worker::set_deadline(std::optional<Seconds> time) {
  deadline_ = time ? std::optional(Deadline(*time)) : std::nullopt;
}

// Its end of the channel closes when it dies.
void Worker::abort() {
  constexpr Seconds time_to_restore{10};
  const rlimit no_core{0, 0};
  prlimit(raw(*pid_), RLIMIT_CORE, &no_core, nullptr);
  send_signal(SIGABRT);
  send_signal(SIGCONT);
  for (const Deadline deadline(time_to_restore); !channel_.is_closed() && !deadline.passed();)
    channel_.receive(deadline.remaining());
  send_signal(SIGKILL);
  channel_ = Channel(Descriptor());
}

bool Worker::send_signal(int signal) const {
  return pid_ && kill(raw(*pid_), signal) == 0;
}

std::optional<Message> Worker::poll(Seconds patience) {
  std::optional<Message> message = channel_.receive(patience);
  is_done_ |= message && message->is_last();
  const bool is_overdue = !message && pid_ && deadline_ && deadline_->passed();
  if (is_overdue) abort();
  if (message || !channel_.is_closed()) return message;
  const int status = pid_ ? collect_(*pid_) : 0;
  pid_.reset();
  return Message{.kind = Message::Kind::failure,
                 .text = is_overdue
                             ? "a child of heapspy did not answer in time, and was ended"
                             : fmt::format("a child of heapspy ended with status {}", status)};
}

}  // namespace heapspy
