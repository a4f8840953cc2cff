#pragma once

#include <optional>

#include "base/endpoint.h"
#include "serve/front/protocol.h"
#include "watch/background_job.h"
#include "watch/console.h"
#include "watch/report_feed.h"

namespace heapspy {

// Offers the report so far over HTTP. Requests are parsed by heapspy-http,
// and a page is made only when it is asked for.
class Server final : public Spectator {
 public:
  // Throws a UsageError if it cannot listen.
  Server(Endpoint address, ReportFeed::Prepare prepare, Console& console);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() override { end(); }

  void take_turn(RunningWatch& watch) override;
  void end() override;

 private:
  int become_front(const Descriptor& program, const Descriptor& listener) const;
  void start_page(Content content, RunningWatch& watch);
  void answer(const BackgroundJob::Outcome& outcome);

  ReportFeed::Prepare prepare_;
  Console& console_;
  Pipe requests_ = Pipe::create();
  Pipe answers_ = Pipe::create();
  Descriptor body_;
  std::optional<ChildProcess> front_;
  std::optional<BackgroundJob> job_;
  Stopwatch making_;
  Deadline next_job_{Seconds::zero()};
};

}  // namespace heapspy
