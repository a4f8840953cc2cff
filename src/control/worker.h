#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/channel.h"
#include "base/clock.h"
#include "base/ids.h"

namespace heapspy {

// Waits for a child that is on its way out, and gives its status as a shell would. It is passed in
// because `wait` has one owner, in attach, which this layer must not reach.
using CollectChild = int (*)(Pid);

// How long heapspy waits for a child that ought to answer. HEAPSPY_PATIENCE sets it, for tests.
Seconds child_patience();

// A forked copy of heapspy, so that the caller neither waits for some work nor shares its fate.
class Worker {
 public:
  // What `body` returns is the worker's result, and what it throws is its failure.
  Worker(CollectChild collect, const std::function<std::string(Channel&)>& body);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  // Asks it to hurry, and waits, but not past its deadline.
  ~Worker();

  // If it has not ended after this long it is aborted, which lets it restore a target first.
  void set_deadline(std::optional<Seconds> time);

  // Its last message is a result or a failure, even if it is killed.
  std::optional<Message> poll(Seconds patience = {});
  Channel& channel() { return channel_; }
  bool send_signal(int signal) const;

 private:
  void abort();

  CollectChild collect_;
  std::optional<Deadline> deadline_;
  Channel channel_{Descriptor()};
  std::optional<Pid> pid_;  // Until it has been collected.
  bool is_done_ = false;
};

}  // namespace heapspy
