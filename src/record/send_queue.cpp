#include "record/send_queue.h"

#include <linux/sockios.h>
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/signal_block.h"

namespace heapspy {

class SendQueue::Sender {
 public:
  explicit Sender(Destination& destination)
      : collector_(destination.collector()), output_(destination.use()) {}

  void run() {
    constexpr Seconds first_wait{0.25};
    constexpr Seconds longest_wait{4};
    Seconds wait = first_wait;
    std::unique_lock lock(mutex);
    while (!is_abandoned && !state.is_closed) {
      const Stopwatch working;
      std::string failure = send_until_failure(lock);
      queue.clear();
      state = {.sent = state.sent, .failure = std::move(failure), .is_closed = state.is_closed};
      wait = working.elapsed() > longest_wait ? first_wait : std::min(2 * wait, longest_wait);
      changed.wait_for(lock, wait, [this] { return is_abandoned; });
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> queue;
  State state;
  bool is_abandoned = false;

 private:
  std::string send_until_failure(std::unique_lock<std::mutex>& lock) {
    if (!output_ && collector_) {
      lock.unlock();
      const std::string failure = connect();
      lock.lock();
      if (!failure.empty()) return failure;
    }
    state.can_resume = true;
    int error = 0;
    while (!is_abandoned && error == 0)
      error = queue.empty() ? await_chunk(lock) : send_chunk(lock);
    state.is_closed = !collector_ && error == EPIPE;
    if (collector_) {
      if (error != 0) shutdown(output_.get(), SHUT_RDWR);  // Others have it open too.
      output_ = {};
    }
    return errno_text(error);
  }

  std::string connect() {
    try {
      output_ = collector_->connect(Destination::network_patience);
      return "";
    } catch (const UsageError& error) {
      return error.what();
    }
  }

  // These two return an error number, or 0.
  int send_chunk(std::unique_lock<std::mutex>& lock) {
    const std::string chunk = std::move(queue.front());
    queue.pop_front();
    lock.unlock();
    const int error = output_.write_all(chunk) ? 0 : errno;
    lock.lock();
    state.backlog -= chunk.size();
    if (error == 0) state.sent += chunk.size();
    return error;
  }

  int await_chunk(std::unique_lock<std::mutex>& lock) {
    int unacknowledged = 0;
    if (collector_) ioctl(output_.get(), SIOCOUTQ, &unacknowledged);
    state.is_settled = unacknowledged == 0;
    if (state.is_settled) {
      changed.wait(lock);
      return 0;
    }
    changed.wait_for(lock, std::chrono::milliseconds(20));
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(output_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }

  std::optional<Endpoint> collector_;
  Descriptor output_;
};

SendQueue::SendQueue(Destination& destination) : sender_(std::make_shared<Sender>(destination)) {
  // The thread's SIGPIPE and SIGXFSZ become errors of the write.
  const SignalBlock block;
  std::thread([sender = sender_] { sender->run(); }).detach();
}

SendQueue::~SendQueue() {
  const std::scoped_lock lock(sender_->mutex);
  sender_->is_abandoned = true;
  sender_->changed.notify_one();
}

std::size_t SendQueue::send(std::string chunk) {
  const std::scoped_lock lock(sender_->mutex);
  State& state = sender_->state;
  if (state.failure) return 0;
  state.backlog += chunk.size();
  state.is_settled = false;
  sender_->queue.push_back(std::move(chunk));
  sender_->changed.notify_one();
  return state.backlog;
}

SendQueue::State SendQueue::state() const {
  const std::scoped_lock lock(sender_->mutex);
  return sender_->state;
}

void SendQueue::resume() {
  const std::scoped_lock lock(sender_->mutex);
  if (sender_->state.can_resume) sender_->state.failure.reset();
}

}  // namespace heapspy
