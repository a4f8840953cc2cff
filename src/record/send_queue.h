#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "record/destination.h"

namespace heapspy {

// Sends chunks from a thread of its own, so that no disk, pipe or network keeps the watch waiting.
class SendQueue {
 public:
  struct State {
    std::size_t backlog = 0;
    std::uint64_t sent = 0;
    // Set from when chunks were lost until `resume`. All that come meanwhile are dropped.
    std::optional<std::string> failure;
    bool can_resume = false;
    bool is_closed = false;   // The reader of the pipe has gone for good.
    bool is_settled = false;  // All has been written and, over TCP, acknowledged.
  };

  explicit SendQueue(Destination& destination);
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;
  // Does not wait.
  ~SendQueue();

  // Returns the backlog.
  std::size_t send(std::string chunk);
  State state() const;
  void resume();

 private:
  class Sender;
  // Shared with the thread, which may be stuck in a write for longer than this lives.
  std::shared_ptr<Sender> sender_;
};

}  // namespace heapspy
