#pragma once

#include <optional>

#include "base/endpoint.h"
#include "control/event_loop.h"

namespace heapspy {

// Offers the report so far over HTTP. Requests are parsed by heapspy-http, which is started again
// if it dies, and a page is made only when it is asked for.
class Server final : public WatchObserver {
 public:
  // Throws a UsageError if it cannot listen.
  Server(Endpoint address, EventLoop& loop);

  void take_turn(WatchSource& source) override;
  // Gives the final report to whoever is waiting, as an open page is. That takes seconds at most.
  void conclude(const Report& report);

 private:
  void start_front();
  void restart_front();
  void schedule_page(std::uint8_t topic);

  EventLoop& loop_;
  Descriptor program_;
  Descriptor listener_;  // Clients queue here while there is no front.
  std::optional<Worker> front_;
  Deadline next_start_{Seconds::zero()};
  bool is_making_page_ = false;
};

}  // namespace heapspy
