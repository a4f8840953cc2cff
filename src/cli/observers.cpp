#include "observers.h"

#include "attach/child_process.h"

namespace heapspy {

ObservedLoop::ObservedLoop(const ObserverOptions& observers, const Presenter& presenter,
                           bool saves_at_signal)
    : loop(console, collect_child, [&presenter](Report& report) { presenter.prepare(report); }),
      saver_(
          loop, [&presenter](Report& report) { return presenter.save_json(report); },
          observers.snapshot_period) {
  if (saves_at_signal) loop.add(saver_);
  if (observers.wants_live_view) loop.add(view_);
  if (observers.server) loop.add(server_.emplace(*observers.server, loop));
}

}  // namespace heapspy
