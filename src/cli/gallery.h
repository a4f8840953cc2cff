#pragma once

#include <optional>
#include <vector>

#include "live/live_view.h"
#include "presenter.h"
#include "serve/server.h"

namespace heapspy {

// The spectators that the user has asked for.
class Gallery {
 public:
  Gallery(const Audience& audience, const Presenter& presenter, Console& console,
          bool saves_at_signal);

  Spectators spectators() const { return spectators_; }

 private:
  ReportSaver saver_;
  LiveView view_;
  std::optional<Server> server_;
  std::vector<Spectator*> spectators_;
};

}  // namespace heapspy
