#pragma once

#include <optional>

#include "live/live_view.h"
#include "presenter.h"
#include "serve/server.h"

namespace heapspy {

// An event loop with the observers that the user has asked for.
class ObservedLoop {
 public:
  ObservedLoop(const ObserverOptions& observers, const Presenter& presenter, bool saves_at_signal);

  // With the final report.
  void conclude(const Report& report) {
    if (server_) server_->conclude(report);
  }

  Console console;
  EventLoop loop;

 private:
  ReportSaver saver_;
  LiveView view_{loop, saver_};
  std::optional<Server> server_;
};

}  // namespace heapspy
