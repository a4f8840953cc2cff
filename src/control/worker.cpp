#include "control/worker.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "control/signals.h"

namespace heapspy {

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
  if (pid_ && (is_done_ || send_signal(SIGTERM))) collect_(*pid_);
}

bool Worker::send_signal(int signal) const {
  return pid_ && kill(raw(*pid_), signal) == 0;
}

std::optional<Message> Worker::poll(Seconds patience) {
  std::optional<Message> message = channel_.receive(patience);
  is_done_ |= message && message->is_last();
  if (message || !channel_.is_closed()) return message;
  const int status = pid_ ? collect_(*pid_) : 0;
  pid_.reset();
  return Message{.kind = Message::Kind::failure,
                 .text = fmt::format("a child of heapspy ended with status {}", status)};
}

}  // namespace heapspy
