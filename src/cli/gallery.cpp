#include "gallery.h"

namespace heapspy {
namespace {

ReportFeed::Prepare preparation_by(const Presenter& presenter) {
  return [&presenter](Report& report) { presenter.apply_suppressions(report); };
}

}  // namespace

Gallery::Gallery(const Audience& audience, const Presenter& presenter, Console& console,
                 bool saves_at_signal)
    : saver_(
          [&presenter](Report report) {
            presenter.apply_suppressions(report);
            return "saved " + presenter.save_json(report);
          },
          audience.snapshot_period, console),
      view_(console, saver_, preparation_by(presenter)) {
  if (saves_at_signal) spectators_.push_back(&saver_);
  if (audience.wants_live_view) spectators_.push_back(&view_);
  if (audience.server)
    spectators_.push_back(&server_.emplace(*audience.server, preparation_by(presenter), console));
}

}  // namespace heapspy
