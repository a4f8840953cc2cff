#pragma once

#include <optional>

#include "base/endpoint.h"
#include "control/event_loop.h"

namespace heapspy {

// Offers the report so far over HTTP. Requests are parsed by heapspy-http,
// and a page is made only when it is asked for.
class Server final : public WatchObserver {
 public:
  // Throws a UsageError if it cannot listen.
  Server(Endpoint address, EventLoop& loop);

  void take_turn(WatchSource& source) override;
  void end() override { front_.reset(); }

 private:
  EventLoop& loop_;
  std::optional<Worker> front_;
  bool is_making_page_ = false;
};

}  // namespace heapspy
