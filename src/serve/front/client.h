#pragma once

#include <poll.h>

#include <string>

#include "pages.h"

namespace heapspy {

// One connection, with one request. It never blocks, and its size and time are bounded, so no
// client can keep another waiting.
class Client {
 public:
  // In the order in which they are dropped when there are too many.
  enum class Stage : std::uint8_t { closed, closing, reading, waiting, writing };

  explicit Client(Descriptor socket) : socket_(std::move(socket)) {}

  // Goes as far as it can without waiting.
  void advance(Pages& pages);
  pollfd interest() const;
  Stage stage() const { return stage_; }
  std::size_t bytes_held() const { return text_.size(); }

 private:
  void read_head();
  void await_page(Pages& pages);
  void start_writing(std::string response);
  void write();
  void discard_input();

  Descriptor socket_;
  Stage stage_ = Stage::reading;
  Deadline deadline_{Seconds(5)};
  std::string text_;  // The request, and then the response.
  std::size_t written_ = 0;
  Stopwatch age_;
  const Route* awaited_ = nullptr;
};

}  // namespace heapspy
